"""A frame's time on the NPU, layer by layer: estimated here, or counted by the compiler."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import onnx

from pipeline.targets.timing.costs import cycles_of
from pipeline.targets.timing.plan import Step, steps_of

CYCLES_PER_MILLISECOND = 800_000  # the A311D's clock

Source = Literal["estimate", "compiler"]


@dataclass(frozen=True)
class LayerTime:
    """A node that uses two engines has one for each. Of nodes that are fused, one stands for all."""

    name: str
    op: str
    engine: str
    cycles: int


@dataclass(frozen=True)
class Price:
    """What a choice costs, or what a change would save."""

    what: str
    cycles: int
    milliseconds: float

    @classmethod
    def of(cls, what: str, cycles: float) -> "Price":
        return cls(what, round(cycles), milliseconds(cycles))


@dataclass(frozen=True)
class Speed:
    source: Source
    cycles: int
    milliseconds: float
    frames_per_second: float | None  # None for a model that leaves the NPU nothing to do
    engines: dict[str, int]  # the cycles of each
    layers: tuple[LayerTime, ...]  # in running order
    prices: tuple[Price, ...] = ()  # of the trades that were made or offered
    advice: tuple[Price, ...] = ()  # what would help, with its gain; the largest first


def milliseconds(cycles: float) -> float:
    return round(cycles / CYCLES_PER_MILLISECOND, 3)


def speed_of(source: Source, spent: Iterable[tuple[Step, str, int]]) -> Speed:
    """From the cycles that each step takes on an engine."""
    layers, engines = Counter[tuple[str, str, str]](), Counter[str]()
    for step, engine, cycles in spent:
        layers[step.node, step.op, engine] += cycles
        engines[engine] += cycles
    whole = engines.total()
    rate = round(1000 * CYCLES_PER_MILLISECOND / whole, 1) if whole else None
    times = tuple(LayerTime(*layer, cycles) for layer, cycles in layers.items())
    return Speed(source, whole, milliseconds(whole), rate, dict(engines.most_common()), times)


def estimate(model: onnx.ModelProto) -> Speed:
    return speed_of(
        "estimate", ((step, step.work.kind.engine, cycles_of(step.work)) for step in steps_of(model))
    )
