"""Where the window of a Conv or a pool falls."""

import math
from dataclasses import dataclass, replace

import numpy as np

from pipeline.stages.lower.rule import Site


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    ceil: bool

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    @property
    def count(self) -> int:
        """How many positions the window takes. None starts in the padding at the end."""
        room = (self.length + self.before + self.after - self.span) / self.stride
        if self.ceil and math.ceil(room) * self.stride < self.length + self.before:
            return math.ceil(room) + 1
        return math.floor(room) + 1

    @property
    def reach(self) -> int:
        """The padding at the end with which rounding down gives as many positions."""
        return max(self.after, (self.count - 1) * self.stride + self.span - self.before - self.length)

    @property
    def places(self) -> np.ndarray:
        """The indices under the window, a row for each position."""
        starts = np.arange(self.count) * self.stride - self.before
        return starts[:, None] + np.arange(self.kernel) * self.dilation


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def declared(site: Site) -> list[Sweep]:
    """A sweep for each spatial axis, with the pads that the attribute `pads` gives."""
    lengths = site.shape()[2:]
    rank = len(lengths)
    kernel = site.attribute("kernel_shape") or site.shape(site.required(1))[2:]
    strides, dilations = (site.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    pads, ceil = site.attribute("pads", [0] * 2 * rank), bool(site.attribute("ceil_mode"))
    return [
        Sweep(
            lengths[axis], kernel[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis], ceil
        )
        for axis in range(rank)
    ]


def sweeps(site: Site) -> list[Sweep]:
    """The same with `auto_pad` worked out."""
    mode, result = site.attribute("auto_pad", "NOTSET"), []
    for sweep in declared(site):
        if mode != "NOTSET":
            needed = (math.ceil(sweep.length / sweep.stride) - 1) * sweep.stride + sweep.span - sweep.length
            before, after = halves(0 if mode == "VALID" else max(0, needed), mode)
            sweep = replace(sweep, before=before, after=after)
        result.append(sweep)
    return result


def pads_of(axes: list[Sweep]) -> list[int]:
    """The attribute `pads` that gives these positions without `auto_pad` or `ceil_mode`."""
    return [sweep.before for sweep in axes] + [sweep.reach for sweep in axes]
