"""Doubts the config's preprocessing if another does far better, or if it is a guess that stays open."""

from collections.abc import Iterator, Sequence

from pipeline.config.recipes import ASPECTS, Aspect, Recipe
from pipeline.errors import listed
from pipeline.stages.recipe.search import FEWEST_PICTURES, Finding, search_in
from pipeline.stages.state import State, Step

_NAMES: dict[Aspect, str] = {"scaling": "the scaling", "color": "the colour order", "fit": "the fit"}
_WAY_OUT = (
    "Compare with the training code and delete those lines from [guessed], or use `prep init --example`."
)


def run(state: State) -> Step:
    config = state.config
    if not config.preprocess:
        return Step()
    guessed = [aspect for aspect, keys in ASPECTS.items() if config.is_guessed("preprocess", keys)]
    finding = search_in(state, guessed)
    if finding and finding.best != finding.start:
        return Step(doubts=(_beaten(finding),))
    recipe = Recipe.of(config.preprocess)
    if finding:
        still_open = [_choice(aspect, recipe, rivals) for aspect, rivals in finding.still_open.items()]
        return Step(doubts=(*_doubt(still_open, "the pictures do not settle that"),))
    untried = [_choice(aspect, recipe, ()) for aspect in guessed]
    return Step(
        doubts=(*_doubt(untried, f"testing that takes {FEWEST_PICTURES} pictures that the model runs on"),)
    )


def _choice(aspect: Aspect, recipe: Recipe, rivals: Sequence[Recipe]) -> str:
    other = f", or perhaps {rivals[0].describe(aspect)}" if rivals else ""
    return f"{_NAMES[aspect]} ({recipe.describe(aspect)}{other})"


def _doubt(guesses: Sequence[str], why: str) -> Iterator[str]:
    if guesses:
        yield f"[preprocess]: prep init guessed {listed(guesses)}, and {why}. {_WAY_OUT}"


def _beaten(finding: Finding) -> str:
    evidence = [
        f"{race.winner.recipe.describe(aspect)} scores {race.winner.score:.2f} against {race.held.score:.2f} "
        f"on {race.held.pictures} pictures"
        for aspect, race in finding.races.items()
        if race.winner
    ]
    close = [trial.recipe.scaling for trial in finding.races["scaling"].close]
    best, start = (
        f"{recipe}{f' and {recipe.fit.mode}' * (finding.best.fit != finding.start.fit)}"
        for recipe in (finding.best, finding.start)
    )
    return (
        f"[preprocess]: the model does far better with {best} than with the config's {start} "
        f"({'; '.join(evidence)}). Compare it with the training code, and write "
        f"{listed(finding.best.changes_from(finding.start))}"
        + (f"; about as good a scaling is {listed(close, 'or')}" if close else "")
    )
