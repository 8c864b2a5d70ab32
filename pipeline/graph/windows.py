"""Where the window of a convolution or a pool falls."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis."""

    length: int  # of the axis
    kernel: int
    stride: int
    dilation: int
    before: int  # the padding at each end
    after: int
    ceil: bool

    @property
    def span(self) -> int:
        """The kernel's length, dilated."""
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

    @property
    def transposed_length(self) -> int:
        """What a ConvTranspose makes of the axis, before its pads are cut off."""
        return (self.length - 1) * self.stride + self.span

    def tap(self, offset: int) -> slice:
        """What one place in the kernel meets at every position, as a slice of the padded axis."""
        start = offset * self.dilation
        return slice(start, start + (self.count - 1) * self.stride + 1, self.stride)

    def auto_padded(self, auto_pad: str) -> "Sweep":
        """With the padding that this value of the attribute gives."""
        if auto_pad == "NOTSET":
            return self
        needed = (math.ceil(self.length / self.stride) - 1) * self.stride + self.span - self.length
        before, after = halves(0 if auto_pad == "VALID" else max(0, needed), auto_pad)
        return replace(self, before=before, after=after)


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    small = total // 2
    return (small, total - small) if auto_pad == "SAME_UPPER" else (total - small, small)


def declared_sweeps(node: ir.Node, lengths: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    """A sweep for each spatial axis, with the padding that the attribute `pads` gives."""
    rank = len(lengths)
    strides, dilations = (attribute(node, name, [1] * rank) for name in ("strides", "dilations"))
    pads, ceil = attribute(node, "pads", [0] * 2 * rank), bool(attribute(node, "ceil_mode"))
    return [
        Sweep(
            lengths[axis], kernel[axis], strides[axis], dilations[axis], pads[axis], pads[rank + axis], ceil
        )
        for axis in range(rank)
    ]


def sweeps(node: ir.Node, lengths: Sequence[int], kernel: Sequence[int]) -> list[Sweep]:
    """The same, with `auto_pad` worked out."""
    auto_pad = attribute(node, "auto_pad") or "NOTSET"
    return [sweep.auto_padded(auto_pad) for sweep in declared_sweeps(node, lengths, kernel)]


def declared_pads(axes: Sequence[Sweep]) -> list[int]:
    """Their padding, in the order of the attribute `pads`."""
    return [sweep.before for sweep in axes] + [sweep.after for sweep in axes]


def pads_of(axes: Sequence[Sweep]) -> list[int]:
    """The attribute `pads` that gives these positions without `auto_pad` or `ceil_mode`."""
    return [sweep.before for sweep in axes] + [sweep.reach for sweep in axes]


# By a linear Resize's coordinate_transformation_mode: whether it aligns the corners, and the pixels' centres.
COORDINATES = {
    "asymmetric": (False, False),
    "align_corners": (True, False),
    "half_pixel": (False, True),
    "pytorch_half_pixel": (False, True),
}


def interpolation(old: int, new: int, coordinates: str) -> np.ndarray:
    """Returns the `new` x `old` matrix by which a linear Resize multiplies each line along one axis."""
    corners, centres = COORDINATES[coordinates]
    ratio = (old - corners) / max(new - corners, 1)
    places = ((np.arange(new) + centres / 2) * ratio - centres / 2).clip(0, old - 1)
    return (1 - np.abs(places[:, None] - np.arange(old))).clip(0).astype(np.float32)
