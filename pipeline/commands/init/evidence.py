"""What the search for the preprocessing found, for the config's comments, the terminal and JSON."""

from collections.abc import Iterator
from typing import Any

from pipeline.stages.recipe.search import Finding, Race
from pipeline.stages.recipe.trial import STEADY, Trial

_SUBJECTS = {"scaling": "Scaling", "color": "Colour order"}


def conclusions(finding: Finding) -> list[str]:
    return [_conclusion(name, race) for name, race in finding.races.items()]


def comments(finding: Finding) -> Iterator[str]:
    yield "Tried on your pictures. A score is the model's confidence, as far as it agrees with itself."
    for name, race in finding.races.items():
        yield _conclusion(name, race)
        for trial, held in race.rivals:
            scores = f"{trial.score:.2f} against {held.score:.2f} on {len(trial.looks)} pictures"
            yield f"  {trial.recipe}: {scores}; {_outcome(trial, held, race)}"


def as_json(finding: Finding) -> dict[str, Any]:
    def of_race(race: Race) -> dict[str, Any]:
        rivals = [
            {
                "recipe": trial.recipe.keys,
                "pictures": len(trial.looks),
                "score": round(trial.score, 4),
                "held_score": round(held.score, 4),
                "confidence": round(trial.confidence, 4),
                "agreement": round(trial.agreement, 4),
                "outcome": _outcome(trial, held, race),
            }
            for trial, held in race.rivals
        ]
        return {"held": race.held.recipe.keys, "winner": race.winner and race.best.keys, "rivals": rivals}

    races = {name: of_race(race) for name, race in finding.races.items()}
    return {"guess": finding.start.keys, "written": finding.best.keys, **races}


def _conclusion(name: str, race: Race) -> str:
    def of(trial: Trial) -> str:
        return trial.recipe.scaling if name == "scaling" else trial.recipe.color.upper()

    held = race.held
    if race.winner:
        scores = f"{race.winner.score:.2f} against {held.score:.2f} on {len(held.looks)} pictures"
        close = "".join(f"; {of(trial)} is about as good" for trial in race.close)
        return f"{_SUBJECTS[name]}: {of(race.winner)} beats the guess, {of(held)}, by {scores}{close}."
    flaw = _flaw(held)
    says_little = f" With it the model {flaw}; do the pictures show what it is for?" if flaw else ""
    return f"{_SUBJECTS[name]}: nothing clearly beats the guess, {of(held)}.{says_little}"


def _outcome(trial: Trial, held: Trial, race: Race) -> str:
    if trial is race.winner:
        return "wins"
    if trial in race.close:
        return "about as good as the winner"
    return _flaw(trial, held) or ("no better" if trial.score <= held.score else "better, but no clear winner")


def _flaw(trial: Trial, held: Trial | None = None) -> str | None:
    if not trial.confidence:
        return "finds nothing"
    if trial.saturates or (held and trial.imagines_more_than(held)):
        return "saturates"
    return "disagrees with itself" if trial.agreement < STEADY else None
