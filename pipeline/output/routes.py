"""Says of each route in an output folder whether it is recommended, and if not, why."""

from pipeline.output.losses import Standing, by_measures, standing
from pipeline.output.manifest import Manifest, Score


def losing_routes(manifest: Manifest) -> dict[str, str]:
    """Returns the routes that were written and lose accuracy, each with its loss in a few words."""
    best = manifest.score
    return {
        name: loss for name, route in manifest.routes.items() if best and (loss := _loss(route.score, best))
    }


def _loss(score: Score, best: Score) -> str | None:
    """A route that is only as unclear as the best one has no loss, since the run's own doubt covers it."""
    if standing(score) is not Standing.LOST and standing(score) <= standing(best):
        return None
    if by_measures(score) is Standing.HOLDS:
        return "loses an output, channel or class"
    return "loses accuracy" if standing(score) is Standing.LOST else "may lose accuracy"
