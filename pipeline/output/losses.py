"""Says how one quantized model's score stands against the line for lost accuracy."""

from enum import IntEnum

from pipeline.output.manifest import Score

LINE = 0.85  # accuracy is lost under this agreement
FAR_UNDER = 0.15  # a steadier measure that is so far under the line decides alone


class Standing(IntEnum):
    HOLDS = 0
    UNCLEAR = 1  # one of the task's two measures is under the line, and the other is not
    LOST = 2


def standing(score: Score) -> Standing:
    return Standing.LOST if score.lost else by_measures(score)


def by_measures(score: Score) -> Standing:
    """Judges the agreement and the steadier measure, and leaves single outputs, channels and classes aside."""
    under = [value < LINE for value in (score.agreement, score.steadier) if value is not None]
    if not any(under):
        return Standing.HOLDS
    is_far_under = score.steadier is not None and score.steadier < LINE - FAR_UNDER
    return Standing.LOST if all(under) or is_far_under else Standing.UNCLEAR


def figures(score: Score, steadier_metric: str | None) -> str:
    """Words a score, as in "an agreement of 91.2%"."""
    if score.agreement is None:
        return f"an error of {max((score.errors | score.result_errors).values()):.1%}"
    steadier = "" if score.steadier is None else f" ({steadier_metric} {score.steadier:.1%})"
    return f"an agreement of {score.agreement:.1%}{steadier}"
