"""The costly half of a plan: it tunes the few points that the ranking favours, and measures them again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pipeline import progress
from pipeline.commands.plan.bench import Bench, model_in
from pipeline.commands.plan.points import Point, point_of
from pipeline.commands.plan.ranking import Ranking
from pipeline.commands.plan.trades import Trade
from pipeline.inference.models import Models
from pipeline.quantize.hybrid import Layers, named_layers, worst_sets
from pipeline.quantize.network import Network
from pipeline.quantize.score import GOOD_AGREEMENT
from pipeline.quantize.tune.split import MORE_TIME
from pipeline.routes.listing import ROUTES
from pipeline.targets.absorb import absorb
from pipeline.targets.timing.estimate import estimate

FINALISTS = 3  # that reach the rate
MOST_RUNS = 6
MARGIN = 0.03  # of the full accuracy. A point that is ranked further under the best one is not tuned.
LEAST_GAIN = 0.01  # of the full accuracy, by which a size must beat a larger one that needs no Relus
LEAST_SHARE = 0.01
INT16_GAIN = 0.01  # in agreement, for which it is worth giving up all routes but one


@dataclass
class Finals:
    bench: Bench
    ranking: Ranking
    allowed: float  # milliseconds for a frame
    tuned: list[Point] = field(default_factory=list)
    _growth: float = 1  # how many times as long as ranked the last finalist took, if it missed the rate
    # These layers could run in int16 in the time that each finalist leaves.
    _spare_layers: dict[Trade, Layers] = field(default_factory=dict)

    def best(self) -> Point | None:
        """Returns the most accurate point that reaches the rate, or None if none does."""
        while len(self.tuned) < MOST_RUNS and (candidate := self._next()):
            found = self._tune(candidate.trade)
            if found.milliseconds > self.allowed:
                self._growth = found.milliseconds / candidate.milliseconds
        best = max(self._answers(), key=_merit, default=None)
        if best and (layers := self._spare_layers.get(best.trade)):
            wide = self._tune(replace(best.trade, int16_layers=layers))
            gains = _agreement(wide) >= _agreement(best) + INT16_GAIN and wide.accuracy > best.accuracy
            return wide if gains and wide in self._answers() else best
        return best

    def fastest(self) -> Point | None:
        """Returns the fastest point that keeps enough accuracy, for a rate that is out of reach."""
        tried = {point.trade for point in self.tuned}
        quickest = sorted(self.ranking.points, key=lambda point: point.milliseconds)
        # Each one that turns out to keep too little is followed by the next that is clearly more accurate.
        least = 0.0
        for point in quickest:
            if point.accuracy < least or point.trade in tried or len(self.tuned) >= MOST_RUNS:
                continue
            if self._keeps_enough(self._tune(point.trade)):
                break
            least = point.accuracy + 2 * MARGIN * self.ranking.full.accuracy
        return min(filter(self._keeps_enough, self.tuned), key=lambda point: point.milliseconds, default=None)

    def _answers(self) -> list[Point]:
        return [
            point for point in self.tuned if point.milliseconds <= self.allowed and self._keeps_enough(point)
        ]

    def _keeps_enough(self, point: Point) -> bool:
        target = self.bench.given.config().target
        gate = (target and target.min_agreement) or 0
        return point.accuracy >= self.ranking.least_accuracy and _agreement(point) >= gate

    def _next(self) -> Point | None:
        candidates, answers = list(self._candidates()), self._answers()
        done = {_sizing(point) for point in self.tuned if point.milliseconds <= self.allowed}
        tried = {point.trade for point in self.tuned}
        left = [one for one in candidates if _sizing(one) not in done and one.trade not in tried]
        if not left or len(answers) >= FINALISTS:
            return None
        first = max(left, key=lambda point: point.accuracy)
        line = max(point.accuracy for point in candidates) - MARGIN * self.ranking.full.accuracy
        return first if not answers or first.accuracy >= line else None

    def _candidates(self) -> Iterator[Point]:
        """Yields each size with the least share of Relus that reaches the rate, while a smaller one may do better."""
        relus, best = self.ranking.relus, 0.0
        missed = {_sizing(point) for point in self.tuned if point not in self._answers()}
        for size in self.ranking.sizes:
            if size.accuracy < best + LEAST_GAIN * self.ranking.full.accuracy:
                continue
            share = self._share_for(size)
            point = size.with_relus(share, relus.keeps(share))
            if share <= relus.most and point.accuracy >= self.ranking.least_accuracy:
                yield point
                best = best if share > LEAST_SHARE or size.trade in missed else max(best, size.accuracy)

    def _share_for(self, size: Point) -> float:
        """Any share also makes up for the layers that tuning adds. Without Relus, a size that may just do is tried."""
        is_tight = self.ranking.relus.most and size.milliseconds * (1 + MORE_TIME) > self.allowed
        share = math.ceil(100 * (1 - self.allowed / (self._growth * size.milliseconds or 1))) / 100
        return max(share, LEAST_SHARE if is_tight else 0)

    def _tune(self, trade: Trade) -> Point:
        with (
            progress.working(f"Tuning finalist {len(self.tuned) + 1}, at {trade.size}"),
            self.bench.whole(trade) as models,
        ):
            with progress.silent():
                point = point_of(trade, models, self.ranking.measure(models, models.runs["quantized"]))
            self._spare_layers[point.trade] = self._worst_layers_in_time(point, models)
        self.tuned.append(point)
        return point

    def _worst_layers_in_time(self, point: Point, models: Models) -> Layers:
        """Returns the most of the worst layers that can run in int16 in the time that is left."""
        section, accuracy, target = (
            self.bench.given.config().target,
            models.manifest.accuracy,
            models.manifest.target,
        )
        assert section and accuracy and target and target.chip.timing
        is_carried = all(ROUTES[name].takes_int16_layers for name in section.routes or ())
        has_choice = "int16" in target.chip.quantizations and not (
            models.manifest.int16 or section.int16_layers
        )
        if not (is_carried and has_choice) or point.trade.silu_to_relu or _agreement(point) >= GOOD_AGREEMENT:
            return ()
        plain, model = model_in(models), model_in(models, accuracy.with_ranges.model)
        network = Network(absorb(model))
        for layers in reversed(worst_sets(network, accuracy.delivered_blame, target.chip.timing)):
            if estimate(model, target.chip.timing, named_layers(plain, network, layers)).cost <= self.allowed:
                return layers
        return ()


def _sizing(point: Point) -> Trade:
    return replace(point.trade, silu_to_relu=0)


def _agreement(point: Point) -> float:
    """Returns a finalist's agreement with the float model of its own size, as its run measured it."""
    assert point.run and point.run.score
    return point.run.score.agreement or 0


def _merit(point: Point) -> tuple[bool, float]:
    """A run that loses a whole output or class comes last, whatever its figure."""
    assert point.run and point.run.score
    return not point.run.score.lost, point.accuracy
