"""A frame's time on the NPU, as the manifest and `--json` hold it."""

from dataclasses import dataclass
from typing import Literal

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
    def of(cls, what: str, cycles: int) -> "Price":
        return cls(what, cycles, milliseconds(cycles))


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
