"""Lists the ways from an output folder to the board, each with the score of the model that it takes."""

from dataclasses import dataclass

from pipeline.output.manifest import Manifest, Score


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
    return [Route(name, score) for name, score in scores.items() if score]
