"""Writes any function of one value as two 1x1 Convs, which need no shader and which every runtime has in uint8.

The input has 256 values, so the function is a table. The first Conv writes relu(x - knee) for a few knees, exactly.
The second adds those up to a broken line that stays within half a level of the table.
"""

import math

import numpy as np

from pipeline.quantize.tune.clipping import curve_of
from pipeline.routes.tflite.graph import NHWC, NoForm, Value
from pipeline.routes.tflite.kernels import ONE, convolved
from pipeline.routes.tflite.site import Site
from pipeline.targets.encoding import Encoding

FEW_KNEES, MOST_KNEES = 12, 64  # With more than a few, the line may stray by more than a level.


def table(site: Site) -> Value:
    layer, x, encoding = site.layer, site.x, site.encoding
    if len(layer.inputs) > 1 or None in site.network.scalars(layer.operands):
        raise NoForm("has a second input that is more than one number")
    inputs = x.encoding.dequantize(np.arange(256))
    results = curve_of(site.network, layer, infinite=encoding.range)(inputs).clip(*encoding.range)
    step, changes = broken_line(results / encoding.scale, 0.5)
    site.rounds_again = bool(step > 1 or np.count_nonzero(changes) > FEW_KNEES)
    if site.rounds_again:
        step, changes = broken_line(results / encoding.scale, 1.25)
    knees = np.flatnonzero(changes) if changes.any() else np.zeros(1, int)
    if len(knees) > MOST_KNEES:
        raise NoForm(f"bends too often to be written with {MOST_KNEES} Relus")

    count = math.prod(x.shape)
    height = next(side for side in range(math.isqrt(count), 0, -1) if count % side == 0)
    sides, graph = (height, count // height), site.graph
    ones, rising = np.ones((len(knees), 1, 1, 1), np.float32), Encoding("uint8", x.encoding.scale, 0)
    ramps = convolved(
        graph,
        Value(x.tensor, (1, 1, *sides), NHWC),
        ones,
        ONE,
        -inputs[knees],
        (1, len(knees), *sides),
        rising,
    )
    weights = Encoding("uint8", float(np.float32(step * encoding.scale / x.encoding.scale)), 128)
    slopes = (changes[knees] * weights.scale).astype(np.float32).reshape(1, -1, 1, 1)
    total = convolved(graph, ramps, slopes, weights, results[:1], (1, 1, *sides), encoding)
    return Value(total.tensor, x.shape, x.order)


def broken_line(levels: np.ndarray, tolerance: float) -> tuple[float, np.ndarray]:
    """Returns a step, and the change of the slope at each value as a whole number of such steps within 8 bits.

    From each knee, the line runs on for as long as some slope keeps it within the tolerance of the table.
    """
    rises = np.diff(levels)
    step = (max(rises.max(), 0) - min(rises.min(), 0) + 1) / 126
    changes, at, height, slope = np.zeros(len(levels), int), 0, levels[0], 0
    while at < len(rises):
        runs = np.arange(1, len(levels) - at)
        wanted, slack = (levels[at + 1 :] - height) / (runs * step), tolerance / (runs * step)
        least, most = (
            np.ceil(np.maximum.accumulate(wanted - slack)),
            np.floor(np.minimum.accumulate(wanted + slack)),
        )
        end = max(int((least <= most).sum()) - 1, 0)
        new = (
            np.rint(wanted[end])
            if least[end] > most[end]
            else np.clip(np.rint(wanted[end]), least[end], most[end])
        )
        new = slope if least[end] <= slope <= most[end] else int(np.clip(new, slope - 128, slope + 127))
        changes[at], slope = new - slope, new
        at, height = at + runs[end], height + slope * step * runs[end]
    return step, changes
