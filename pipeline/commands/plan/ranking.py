"""The cheap half of a plan: it times each size by the estimate, and measures it on the float model."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from pipeline import progress
from pipeline.calibration.choose import spread
from pipeline.commands.plan.accuracy import Agreement, Measure, OnLabels
from pipeline.commands.plan.bench import Bench
from pipeline.commands.plan.points import Point, point_of
from pipeline.commands.plan.relus import ReluTrade, relu_trade
from pipeline.commands.plan.sizes import area, proportions_of, smaller_sizes
from pipeline.commands.plan.trades import Trade
from pipeline.config.schema import InputSection
from pipeline.errors import CheckFailed, Refused
from pipeline.graph.layout import settle
from pipeline.graph.ports import axes_of
from pipeline.inference.models import Models
from pipeline.pictures.files import read_picture
from pipeline.portable.fit import Size
from pipeline.targets.timing.advice import LEAST_ADVICE

LEAST_KEPT = 0.5  # of the full model's accuracy. A point that keeps less is no answer.
TUNING_ADDS = 0.05  # of the time, as a rule; the finalists show how much it is
RUNG = 0.75  # of the time, from one size on the frontier to the next
# Sizes that take so many times the allowed time are tried, since Relus may save the rest.
NEAR = (1, 1.15, 1.4, 1.8)
FASTEST = 0.6  # of the allowed time, or of the full size's if that is less; the frontier ends there
MOST_MISSES = 12  # So many refusals in a row end the search for sizes, as do two sizes that keep too little.

_PointFor = Callable[[Trade], Point]


@dataclass(frozen=True)
class Ranking:
    measure: Measure
    full: Point  # the model against which the others are measured
    given: Size  # at which the user's config runs
    sizes: tuple[Point, ...]  # those that keep enough, the slowest first; the full one is among them
    relus: ReluTrade
    limit: str  # why no smaller size was tried; empty where none was needed

    @property
    def least_accuracy(self) -> float:
        return LEAST_KEPT * self.full.accuracy

    @property
    def points(self) -> list[Point]:
        """Returns every size with every share of Relus that was tried."""
        relus = list(zip(self.relus.shares, self.relus.kept, strict=True))
        points = (size.with_relus(share, kept) for size in self.sizes for share, kept in relus)
        return [point for point in points if point.accuracy >= self.least_accuracy]


def rank(bench: Bench, allowed: float, labels: Path | None) -> Ranking:
    """`allowed` is the milliseconds that a frame may take."""
    target, files = bench.given.config().target, bench.choice.unseen or bench.choice.calibration
    assert target
    with progress.working("Measuring the model at its full size"), progress.silent():
        with bench.in_float(Trade()) as models:
            given = models.preprocessing.network
            measure, full = _measured(Trade(), models, files, labels)
        if (own := _own_size(bench)) and area(own) > area(given):
            with suppress(Refused, CheckFailed), bench.in_float(Trade(own)) as models:
                measure, full = _measured(Trade(own), models, files, labels)

    def point_for(trade: Trade) -> Point:
        with progress.silent(), bench.in_float(trade) as models:
            return point_of(trade, models, measure(models, models.runs["float"]))

    sizes = [full]
    if full.milliseconds * (1 + TUNING_ADDS) > allowed:
        sizes += _helped_by_host(bench, full, point_for, allowed)
    smaller, limit = _smaller(bench, sizes[-1], point_for, allowed, LEAST_KEPT * full.accuracy)
    sizes += smaller

    relus = ReluTrade()
    if target.tune and (timing := bench.board.chip.timing):
        start = min(sizes, key=lambda one: abs(one.milliseconds - NEAR[-2] * allowed))
        with progress.working("Trying Relus"), progress.silent(), bench.in_float(start.trade) as models:
            relus = relu_trade(models, bench.choice, timing)
    return Ranking(measure, full, given, tuple(sizes), relus, limit)


def _helped_by_host(bench: Bench, full: Point, point_for: _PointFor, allowed: float) -> list[Point]:
    """Moves work to the host, which costs no accuracy, while it has the time. A cut that the user named stays."""
    config, points = bench.given.config(), [full]
    levers: list[Callable[[Trade], Trade]] = []
    if config.camera and (config.camera.height or config.camera.width):
        levers.append(lambda trade: replace(trade, fits_on_host=True))
    if config.outputs.cut in (None, "auto"):
        levers.append(lambda trade: replace(trade, cuts_fast=True))
    for lever in progress.track(levers, "Trying what the host can take over"):
        with suppress(Refused, CheckFailed):
            found = point_for(lever(points[-1].trade))
            gains = found.milliseconds < (1 - LEAST_ADVICE) * points[-1].milliseconds
            if gains and found.host_milliseconds <= max(allowed, full.host_milliseconds):
                points.append(found)
    return points[1:]


def _smaller(
    bench: Bench, start: Point, point_for: _PointFor, allowed: float, least_accuracy: float
) -> tuple[list[Point], str]:
    """Goes down the sizes, and measures the first that is expected under each rung. Returns them and the limit."""
    section = bench.given.config().preprocess
    assert section
    ladder = smaller_sizes(start.size, _proportions(bench), section.fit)
    points, rungs, misses = [start], _rungs(start.milliseconds, allowed), list[str]()
    for size in progress.track(ladder, "Ranking the sizes"):
        last = points[-1]
        if not (rungs := [rung for rung in rungs if rung < last.milliseconds]):
            return points[1:], ""
        # The first size only loses the letterbox's borders, and the last shows how fast the model can be.
        if last.milliseconds * area(size) / area(last.size) > rungs[0] and size not in (
            ladder[0],
            ladder[-1],
        ):
            continue
        try:
            found = point_for(last.trade.at(size))
        except (Refused, CheckFailed) as refusal:
            misses.append(f"the model does not run at a smaller size ({refusal})")
        else:
            if found.accuracy >= least_accuracy:
                points, misses = [*points, found], []
                continue
            misses += [f"at {size} it keeps less than {LEAST_KEPT:.0%} of its accuracy"] * (MOST_MISSES // 2)
        if len(misses) >= MOST_MISSES:
            break
    return points[1:], misses[0] if misses else "there is no smaller size"


def _measured(
    trade: Trade, models: Models, files: Sequence[Path], labels: Path | None
) -> tuple[Measure, Point]:
    """Makes the measure for which this model is the full one, and refuses one that could tell no points apart."""
    assert models.decoder
    if labels:
        measure: Measure = OnLabels.read(models, labels)
        if not (accuracy := measure(models, models.runs["float"])) > 0:
            raise Refused(
                "the float model scores nothing on these labels; check them with `prep eval`", key="--labels"
            )
        return measure, point_of(trade, models, accuracy)
    agreement = Agreement.with_float(models, files)
    if too_little := models.decoder.task.too_little(agreement.wanted):
        raise Refused(
            f"the float model {too_little} in the {len(files)} pictures that calibration does not see, so no size "
            "can be told from another; give more pictures that show what the model is for",
            key="calibration.images",
        )
    return agreement, point_of(trade, models, 1)


def _own_size(bench: Bench) -> Size | None:
    """Returns the size that the model's file declares, if it declares one."""
    section = bench.given.config().input or InputSection()
    with suppress(Refused):
        image, _ = settle(bench.original, section.name, section.layout)
        height, width = (axes_of(bench.original, image)[side] for side in "hw")
        if isinstance(height, int) and isinstance(width, int):
            return Size(height, width)
    return None


def _proportions(bench: Bench) -> float:
    """The camera's frames are what the model will see, whatever the pictures are."""
    camera = bench.given.config().camera
    if camera and camera.height and camera.width:
        return camera.width / camera.height
    return proportions_of(
        [Size(*read_picture(file).shape[:2]) for file in spread(bench.choice.calibration, 64)]
    )


def _rungs(slowest: float, allowed: float) -> list[float]:
    """Returns the times under which a size is wanted, falling."""
    fastest = FASTEST * min(allowed, slowest)
    count = math.ceil(math.log(fastest / slowest, RUNG)) if slowest else 0
    even = [slowest * RUNG**step for step in range(1, count + 1)]
    return sorted([*even, *(allowed * times / (1 + TUNING_ADDS) for times in NEAR)], reverse=True)
