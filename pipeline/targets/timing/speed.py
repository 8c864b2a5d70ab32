"""A frame's time on the NPU, as the manifest and `--json` hold it."""

from dataclasses import dataclass
from typing import Literal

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
    chip: str = "A311D"  # whose model this is. An older folder names neither it nor the clock.
    megahertz: int = 800

    def price(self, what: str, cycles: int) -> Price:
        return Price(what, cycles, milliseconds(cycles, self.megahertz))


def milliseconds(cycles: float, megahertz: int) -> float:
    return round(cycles / (1000 * megahertz), 3)
