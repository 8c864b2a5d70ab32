"""Words what the search for the preprocessing found, for the config's comments, the terminal and JSON."""

from collections.abc import Iterator
from typing import Any

from pipeline.config.recipes import Aspect
from pipeline.stages.recipe.judge import Trial
from pipeline.stages.recipe.search import Finding, Race

_SUBJECTS: dict[Aspect, str] = {"scaling": "Scaling", "color": "Colour order", "fit": "Fit"}


def conclusions(finding: Finding) -> list[str]:
    return [_conclusion(finding, aspect) for aspect in finding.races]


def comments(finding: Finding) -> Iterator[str]:
    yield f"Tried on your pictures. {finding.judge.explanation}"
    for aspect, race in finding.races.items():
        yield _conclusion(finding, aspect)
        for trial, held in race.rivals:
            scores = f"{trial.score:.2f} against {held.score:.2f} on {trial.pictures} pictures"
            yield f"  {trial.recipe.describe(aspect)}: {scores}; {_outcome(finding, race, trial, held)}"


def as_json(finding: Finding) -> dict[str, Any]:
    def of_race(aspect: Aspect, race: Race) -> dict[str, Any]:
        def keys(trial: Trial) -> dict[str, Any]:
            return trial.recipe.fit_keys if aspect == "fit" else trial.recipe.keys

        rivals = [
            {
                "recipe": keys(trial),
                "pictures": trial.pictures,
                "score": round(trial.score, 4),
                "held_score": round(held.score, 4),
                **{name: round(value, 4) for name, value in trial.parts.items()},
                "outcome": _outcome(finding, race, trial, held),
            }
            for trial, held in race.rivals
        ]
        return {"held": keys(race.held), "winner": race.winner and keys(race.winner), "rivals": rivals}

    races = {str(aspect): of_race(aspect, race) for aspect, race in finding.races.items()}
    return {"guess": finding.start.keys, "written": finding.best.keys, **races}


def _conclusion(finding: Finding, aspect: Aspect) -> str:
    race, subject = finding.races[aspect], _SUBJECTS[aspect]
    held, guess = race.held, race.held.recipe.describe(aspect)
    if race.winner:
        scores = f"{race.winner.score:.2f} against {held.score:.2f} on {held.pictures} pictures"
        close = "".join(f"; {trial.recipe.describe(aspect)} is about as good" for trial in race.close)
        return f"{subject}: {race.best.describe(aspect)} beats the guess, {guess}, by {scores}{close}."
    flaw = finding.judge.flaw(held)
    says_little = f" With it the model {flaw}; do the pictures show what it is for?" if flaw else ""
    return f"{subject}: nothing clearly beats the guess, {guess}.{says_little}"


def _outcome(finding: Finding, race: Race, trial: Trial, held: Trial) -> str:
    if trial is race.winner:
        return "wins"
    if trial in race.close:
        return "about as good as the winner"
    flaw = finding.judge.flaw(trial, held)
    return flaw or ("no better" if trial.score <= held.score else "better, but no clear winner")
