"""A frame's time on the NPU, as the manifest and `--json` hold it.

Cycles are the compiler's count, or its estimate. Milliseconds are the prediction for a real board, and are None for a
chip for which no published time was found.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

Source = Literal["estimate", "compiler"]
DECIMALS = 5  # of a millisecond, which keeps the many small layers of a small model


class Timed:
    """Whatever has cycles, and may have a time."""

    if TYPE_CHECKING:
        cycles: int
        milliseconds: float | None

    @property
    def cost(self) -> float:
        """Returns the figure to compare and to show: milliseconds, or else millions of cycles."""
        return self.cycles / 1e6 if self.milliseconds is None else self.milliseconds

    @property
    def unit(self) -> str:
        return "million cycles" if self.milliseconds is None else "ms"


@dataclass(frozen=True)
class LayerTime(Timed):
    """A node that uses two engines has one for each. Of nodes that are fused, one stands for all."""

    name: str
    op: str
    engine: str
    cycles: int
    milliseconds: float | None = 0  # An older folder lacks it.


@dataclass(frozen=True)
class Price(Timed):
    """What a choice costs, or what a change would save."""

    what: str
    cycles: int
    milliseconds: float | None


@dataclass(frozen=True)
class Speed(Timed):
    source: Source
    cycles: int
    milliseconds: float | None
    frames_per_second: float | None  # None too for a model that leaves the NPU nothing to do
    engines: dict[str, int]  # the cycles of each
    layers: tuple[LayerTime, ...]  # in running order
    prices: tuple[Price, ...] = ()  # of the trades that were made or offered
    advice: tuple[Price, ...] = ()  # what would help, with its gain; the largest first
    chip: str = "A311D"  # whose model this is. An older folder names neither it nor the clock.
    megahertz: int | None = 800
    # The least and the most that a board is likely to take. An older folder has none, and took cycles for time.
    milliseconds_range: tuple[float, float] | None = None

    def more_than(self, other: "Speed", what: str) -> Price:
        return self._price(what, self.cycles - other.cycles, self.cost - other.cost)

    def price_of(self, what: str, layers: Iterable[LayerTime]) -> Price:
        """Adds up some of the model's layers."""
        layers = list(layers)
        return self._price(what, sum(one.cycles for one in layers), sum(one.cost for one in layers))

    def _price(self, what: str, cycles: int, cost: float) -> Price:
        return Price(what, cycles, None if self.milliseconds is None else round(cost, DECIMALS))
