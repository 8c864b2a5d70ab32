"""A plan's points, each with its time and its accuracy, and the frontier among them."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from pipeline.commands.plan.bench import model_in
from pipeline.commands.plan.trades import Trade
from pipeline.host.cost import host_milliseconds
from pipeline.inference.models import Models
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.portable.fit import Size
from pipeline.quantize.network import Network
from pipeline.targets.absorb import absorb
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.speed import Speed


@dataclass(frozen=True)
class Tuning:
    """What tuning made of a finalist's float model."""

    layers_added: int
    milliseconds_added: float  # It is negative where Relus save more than the layers cost.


@dataclass(frozen=True)
class Point:
    trade: Trade  # with its size
    milliseconds: float  # on the NPU, as predicted
    milliseconds_range: tuple[float, float]
    host_milliseconds: float
    accuracy: float
    # A finalist has its run. The figures of any other point are the float model's.
    run: Manifest | None = None
    tuning: Tuning | None = None  # None where the model was not tuned

    @property
    def size(self) -> Size:
        assert self.trade.size
        return self.trade.size

    @property
    def frames_per_second(self) -> float:
        return 1000 / self.milliseconds if self.milliseconds else float("inf")

    def with_relus(self, share: float, kept: float) -> "Point":
        least, most = self.milliseconds_range
        return replace(
            self,
            trade=replace(self.trade, silu_to_relu=share),
            milliseconds=self.milliseconds * (1 - share),
            milliseconds_range=(least * (1 - share), most * (1 - share)),
            accuracy=self.accuracy * kept,
        )


def speed_of(models: Models) -> Speed:
    """Returns the time that a whole run found, or else the float model's."""
    manifest = models.manifest
    assert manifest.target and manifest.target.chip.timing
    return manifest.speed or estimate(model_in(models), manifest.target.chip.timing, manifest.int16)


def point_of(trade: Trade, models: Models, accuracy: float) -> Point:
    manifest, speed = models.manifest, speed_of(models)
    assert speed.milliseconds_range
    return Point(
        trade.at(models.preprocessing.network),
        speed.cost,
        speed.milliseconds_range,
        host_milliseconds(models.folder, manifest),
        accuracy,
        manifest if manifest.accuracy else None,
        _tuning_of(models),
    )


def _tuning_of(models: Models) -> Tuning | None:
    accuracy, target = models.manifest.accuracy, models.manifest.target
    if not (accuracy and accuracy.tuned and target and target.chip.timing):
        return None
    both = model_in(models), model_in(models, paths.TUNED)
    layers = [len(Network(absorb(model)).layers) for model in both]
    times = [estimate(model, target.chip.timing, target.quantization == "int16").cost for model in both]
    return Tuning(layers[1] - layers[0], times[1] - times[0])


def frontier(points: Iterable[Point]) -> list[Point]:
    """Returns the points than which none is both faster and as accurate, the slowest first."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.milliseconds, -point.accuracy)):
        if not kept or point.accuracy > kept[-1].accuracy:
            kept.append(point)
    return kept[::-1]
