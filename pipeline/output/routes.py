"""Lists the ways from an output folder to the board, each with the score of the model that it takes."""

from dataclasses import dataclass

from pipeline.output.losses import Standing, by_measures, standing
from pipeline.output.manifest import Manifest, Score

NO_LAYOUT_FLAG = "its converter takes no NHWC input"


@dataclass(frozen=True)
class Route:
    name: str  # "pegasus", "legacy", "ksnn" or "tflite"
    score: Score
    obstacle: str | None = None  # why it is not recommended, in a few words; None for a route that works


def routes_of(manifest: Manifest) -> list[Route]:
    """Returns the routes that the run wrote, the recommended one first."""
    if not (accuracy := manifest.accuracy):
        return []
    scores = {
        "pegasus": accuracy.delivered,
        "legacy": accuracy.delivered,
        "ksnn": accuracy.tuned_without_ranges or accuracy.plain,
        "tflite": accuracy.tflite,
    }
    refusing = refusing_routes(manifest)
    return [
        Route(name, score, NO_LAYOUT_FLAG if name in refusing else _loss(score, accuracy.delivered))
        for name, score in scores.items()
        if score
    ]


def refusing_routes(manifest: Manifest) -> tuple[str, ...]:
    """Returns the routes whose scripts refuse to run, since their converters would scramble NHWC pictures."""
    steps = manifest.preprocessing
    return ("legacy", "ksnn") if steps and steps.layout == "nhwc" and steps.apply != "host" else ()


def _loss(score: Score, delivered: Score) -> str | None:
    """A route that is only as unclear as the best one has no obstacle, since the run's own doubt covers it."""
    if standing(score) is not Standing.LOST and standing(score) <= standing(delivered):
        return None
    if by_measures(score) is Standing.HOLDS:
        return "loses an output, channel or class"
    return "loses accuracy" if standing(score) is Standing.LOST else "may lose accuracy"
