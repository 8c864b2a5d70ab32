"""Doubts the config's colour order or scaling if the network does far better with another. It changes nothing."""

from pipeline.errors import listed
from pipeline.stages.recipe.search import Finding, search_in
from pipeline.stages.state import State, Step


def run(state: State) -> Step:
    finding = search_in(state)
    return Step(doubts=(_doubt(finding),)) if finding and finding.best != finding.start else Step()


def _doubt(finding: Finding) -> str:
    evidence = [
        f"{race.winner.recipe} scores {race.winner.score:.2f} against {race.held.score:.2f} for "
        f"{race.held.recipe} on {len(race.held.looks)} pictures"
        for race in finding.races.values()
        if race.winner
    ]
    close = [trial.recipe.scaling for trial in finding.scaling.close]
    return (
        f"[preprocess]: the model does far better with {finding.best} than with the config's {finding.start} "
        f"({'; '.join(evidence)}). Compare it with the training code, and write "
        f"{listed(finding.best.changes_from(finding.start))}"
        + (f"; about as good a scaling is {listed(close, 'or')}" if close else "")
    )
