"""Convolutions, pools and padding, in forms that both importers get right."""

import math
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from pipeline.opset.rule import NoForm, Replacement, Rule, Site

POOLS = ("MaxPool", "AveragePool")


@dataclass(frozen=True)
class Sweep:
    """How a window moves along one axis."""

    length: int
    kernel: int
    stride: int
    dilation: int
    before: int
    after: int
    count: int  # of positions

    @property
    def reach(self) -> int:
        """The padding at the end with which rounding down gives `count` positions."""
        span = (self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1
        return max(self.after, span - self.before - self.length)

    def taps(self, *, padding: bool) -> np.ndarray:
        """How many values each position covers, with or without the declared padding."""
        starts = np.arange(self.count) * self.stride - self.before
        places = starts[:, None] + np.arange(self.kernel) * self.dilation
        low, high = (-self.before, self.length + self.after) if padding else (0, self.length)
        return ((places >= low) & (places < high)).sum(1)


def _settings(site: Site) -> list[tuple[int, int, int, int, int, int]]:
    """Length, kernel, stride, dilation and the two pads of each spatial axis, as they are declared."""
    lengths = site.shape()[2:]
    rank = len(lengths)
    kernel = site.attribute("kernel_shape") or site.shape(site.required(1))[2:]
    strides, dilations = (site.attribute(name, [1] * rank) for name in ("strides", "dilations"))
    pads = site.attribute("pads", [0] * 2 * rank)
    return list(zip(lengths, kernel, strides, dilations, pads[:rank], pads[rank:], strict=True))


def _halves(total: int, mode: str) -> tuple[int, int]:
    small = total // 2
    return (small, total - small) if mode == "SAME_UPPER" else (total - small, small)


def _sweeps(site: Site) -> list[Sweep]:
    mode, sweeps = site.attribute("auto_pad", "NOTSET"), []
    for length, kernel, stride, dilation, before, after in _settings(site):
        span = (kernel - 1) * dilation + 1
        if mode.startswith("SAME"):
            before, after = _halves(max(0, (math.ceil(length / stride) - 1) * stride + span - length), mode)
        elif mode == "VALID":
            before = after = 0
        rounded = math.ceil if site.attribute("ceil_mode") else math.floor
        count = rounded((length + before + after - span) / stride) + 1
        if site.attribute("ceil_mode") and (count - 1) * stride >= length + before:
            count -= 1  # no window starts in the padding at the end
        sweeps.append(Sweep(length, kernel, stride, dilation, before, after, count))
    return sweeps


def _pads(sweeps: list[Sweep]) -> list[int]:
    return [sweep.before for sweep in sweeps] + [sweep.reach for sweep in sweeps]


def _auto_pad(site: Site) -> Replacement:
    if site.attribute("auto_pad", "NOTSET") == "NOTSET":
        return None
    sweeps = _sweeps(site)
    pads = [sweep.before for sweep in sweeps] + [sweep.after for sweep in sweeps]
    return site.again(*site.node.inputs, auto_pad=None, pads=pads)


def _transposed_pads(site: Site) -> Replacement:
    mode, wanted = site.attribute("auto_pad", "NOTSET"), site.attribute("output_shape")
    if mode == "NOTSET" and wanted is None:
        return None
    settings = _settings(site)
    extras = list(site.attribute("output_padding", [0] * len(settings)))
    befores, afters = [], []
    for axis, (length, kernel, stride, dilation, _, _) in enumerate(settings):
        full = (length - 1) * stride + (kernel - 1) * dilation + 1 + extras[axis]
        if wanted is not None:
            size = wanted[axis - len(settings)]
        else:
            size = full if mode == "VALID" else min(full, length * stride)
        before, after = _halves(max(0, full - size), mode)
        extras[axis] += max(0, size - full)
        befores.append(before)
        afters.append(after)
    changes = {"pads": befores + afters, "output_padding": extras if any(extras) else None}
    return site.again(*site.node.inputs, auto_pad=None, output_shape=None, **changes)


def _rescaled(site: Site, x: ir.Value, factors: list[np.ndarray]) -> ir.Value:
    """Multiplies each position by a factor for each of its spatial axes."""
    product = math.prod(np.ix_(*factors), start=np.ones(()))
    return x if np.all(product == 1) else site.op("Mul", x, product[None, None].astype(np.float32))


def _ceil_mode(site: Site) -> Replacement:
    if not site.attribute("ceil_mode"):
        return None
    sweeps = _sweeps(site)
    pooled = site.again(site.x, ceil_mode=None, pads=_pads(sweeps))
    if not site.attribute("count_include_pad"):
        return pooled
    # What the last window hangs over the declared padding was not counted, and now is.
    return _rescaled(site, pooled[0], [sweep.kernel / sweep.taps(padding=True) for sweep in sweeps])


def dilated_average(site: Site) -> Replacement:
    if site.attribute("dilations") is None:
        return None
    sweeps, channels = _sweeps(site), site.shape()[1]
    kernel = [sweep.kernel for sweep in sweeps]
    mean = site.op(
        "Conv",
        site.x,
        np.full((channels, 1, *kernel), 1 / math.prod(kernel), np.float32),
        np.zeros(channels, np.float32),
        group=channels,
        kernel_shape=kernel,
        strides=[sweep.stride for sweep in sweeps],
        dilations=[sweep.dilation for sweep in sweeps],
        pads=_pads(sweeps),
    )
    counted = bool(site.attribute("count_include_pad"))
    return _rescaled(site, mean, [sweep.kernel / sweep.taps(padding=counted) for sweep in sweeps])


def _widths(site: Site) -> np.ndarray:
    """A Pad's widths: a row for the start of the axes, and one for their end."""
    widths = site.setting(1, "widths")
    return np.zeros((2, 0), np.int64) if widths is None else widths.reshape(2, -1)


def _cropped(site: Site, widths: np.ndarray) -> ir.Value:
    x = site.x
    for axis, (before, after) in enumerate(np.minimum(widths, 0).T.tolist()):
        if before or after:
            x = site.slice(x, axis, -before, site.shape()[axis] + after)
    return x


def _negative_pad(site: Site) -> Replacement:
    if (widths := _widths(site)).min(initial=0) >= 0:
        return None
    x = _cropped(site, widths)
    return site.again(x, np.maximum(widths, 0).ravel(), site.input(2)) if widths.max() > 0 else x


def pad_by_copies(site: Site, widths: np.ndarray) -> ir.Value:
    """Padding that wraps around, as a Concat with slices of the tensor itself."""
    x = _cropped(site, widths)
    for axis, (before, after) in enumerate(np.maximum(widths, 0).T.tolist()):
        length = site.shape(x)[axis]
        if max(before, after) > length:
            raise NoForm("wraps around more than once")
        head = [site.slice(x, axis, length - before, length)] if before else []
        tail = [site.slice(x, axis, 0, after)] if after else []
        x = site.op("Concat", *head, x, *tail, axis=axis) if head or tail else x
    return site.op("Identity", x) if x is site.x else x


def _pad_by_blocks(site: Site) -> Replacement:
    if site.attribute("mode", "constant") != "constant" or not (widths := _widths(site)).any():
        return None
    value = site.setting(2, "value")
    value = np.zeros((), site.x.dtype.numpy() if site.x.dtype else np.float32) if value is None else value
    if value.item() == 0 and not any(use.op_type in POOLS for use in site.node.outputs[0].consumers()):
        return None
    x = site.x
    for axis, sides in enumerate(widths.T.tolist()):
        if any(sides):
            shape = site.shape(x)
            head, tail = (
                [np.full((*shape[:axis], side, *shape[axis + 1 :]), value.item(), value.dtype)]
                if side
                else []
                for side in sides
            )
            x = site.op("Concat", *head, x, *tail, axis=axis)
    return x


RULES = (
    Rule(
        "Conv MaxPool AveragePool",
        _auto_pad,
        "with auto_pad gets explicit pads",
        "both importers pad SAME_LOWER on the wrong side",
    ),
    Rule(
        "ConvTranspose",
        _transposed_pads,
        "with auto_pad or output_shape gets explicit pads",
        "both importers fail on it",
    ),
    Rule(
        "MaxPool AveragePool",
        _ceil_mode,
        "with ceil_mode gets explicit pads",
        "the importers average the last window wrongly, or fail on it",
    ),
    Rule("Pad", _negative_pad, "with negative widths becomes Slice", "the importers fail on it"),
    Rule(
        "Pad",
        _pad_by_blocks,
        "of a value other than 0, or before a pool, becomes a Concat with constant blocks",
        "the importers merge it into the next layer's own padding, and 6.6.0 drops a fraction",
    ),
)
