"""Chooses ranges. A narrower one has finer steps, and clips more; the best does the least harm in sum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.focus import BINS
from pipeline.quantize.layers import ELEMENTWISE, Layer, scalars
from pipeline.quantize.network import Group, Network
from pipeline.quantize.observe import PIXELS, Extremes, Range, span
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding

SHRINK = np.geomspace(1, 1 / 64, 120)  # the candidates for each end, as shares of its extreme
NEARBY = np.geomspace(0.85, 1.25, 100)  # the candidates for a scale, around the first choice
TOGETHER = 2  # clipped values all move one way, so their errors add up faster than roundings do

Curve = Callable[[np.ndarray], np.ndarray]


def best_range(extent: Range, noise: float, clipping: Curve, quantization: Quantization) -> Range:
    """`noise` is the harm of rounding errors with variance 1, and `clipping` that of each end it is given."""
    if extent[0] == extent[1] or quantization == "int16":
        return extent
    if quantization == "int8":
        ends = 127 * Encoding.for_range(*extent, quantization).scale / 2.0 ** np.arange(7)
        end = float(
            ends[np.argmin(noise * (ends / 127) ** 2 / 12 + clipping(ends) + clipping(-ends * 128 / 127))]
        )
        return -end, end
    lows, highs = extent[0] * SHRINK, extent[1] * SHRINK
    harm = noise * ((highs - lows[:, None]) / 255) ** 2 / 12 + clipping(lows)[:, None] + clipping(highs)
    low, high = np.unravel_index(harm.argmin(), harm.shape)
    grid = Encoding.for_range(lows[low], highs[high], quantization)
    return grid.steps[0] * grid.scale, grid.steps[1] * grid.scale


def beyond(values: np.ndarray, weights: np.ndarray, curve: Curve = np.asarray) -> Curve:
    """The harm of clipping the values at each end, as it shows after `curve`."""
    order = np.argsort(values, kind="stable")
    values, results = values[order], curve(values[order])
    moments = weights[order] * results ** np.arange(3)[:, None]
    below = np.pad(np.cumsum(moments, axis=1), ((0, 0), (1, 0)))
    above = np.pad(np.cumsum(moments[:, ::-1], axis=1), ((0, 0), (1, 0)))[:, ::-1]

    def harm(ends: np.ndarray) -> np.ndarray:
        at, clipped = np.searchsorted(values, ends), curve(ends)
        count, total, squares = np.where(ends > 0, above[:, at], below[:, at])
        return TOGETHER * (squares - 2 * clipped * total + clipped**2 * count)

    return harm


def tuned_groups(network: Network) -> list[Group]:
    """Every layer that can pass a range on does, so that no value is rounded twice for nothing."""
    return network.groups(lambda _, reader: network.passes_on(reader) or network.copies(reader))


def _activation(network: Network, name: str) -> Layer | None:
    """The tensor's only reader, if that puts each value through one and the same curve."""
    reader = network.only_reader(name)
    if reader is None or reader.op not in ELEMENTWISE or reader.inputs != (name,) or network.clamped(name):
        return None
    return reader if None not in scalars(reader.node, network.constants) else None


def _rounds(network: Network, name: str) -> bool:
    layer = network.producer.get(name)
    if layer is None or layer.interpolates:
        return True
    return not (network.passes_on(layer) or network.copies(layer))


def histograms_needed(network: Network) -> dict[str, str]:
    """An activation's input and output are both judged from the input's values and the output's gradient."""
    needed = {}
    for name in network.stored:
        if layer := _activation(network, name):
            needed[layer.name] = name
        elif _rounds(network, name):
            needed.setdefault(name, name)
    return needed


def _curve(network: Network, layer: Layer) -> Curve:
    model = network.part([layer])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = Session(model, layer.outputs, threads=1)
    return lambda values: np.nan_to_num(
        session({layer.inputs[0]: values.astype(np.float32)})[layer.name].ravel().astype(np.float64),
        posinf=0,
        neginf=0,
    )


@dataclass(frozen=True)
class _Term:
    """The harm of storing one tensor."""

    noise: float
    clipping: Curve
    # For an activation's result: its input, the curve, and the harm below each of the input's values.
    source: tuple[str, Curve, Curve] | None = None


def _term(network: Network, name: str, counted: dict[str, str], histograms: Tensors) -> _Term | None:
    reader = _activation(network, name)
    histogram = histograms.get(reader.name if reader else name)
    if histogram is None or not _rounds(network, name):
        return None
    used = np.flatnonzero((histogram > 1e-12 * histogram.max()) & np.isfinite(BINS))
    if not len(used := used[np.argsort(BINS[used])]):
        return None
    values, weights = BINS[used].astype(np.float64), histogram[used]
    if reader:
        curve, nudge = _curve(network, reader), 1e-2 * np.abs(values) + 1e-3
        slopes = (curve(values + nudge) - curve(values - nudge)) / (2 * nudge)
        return _Term(float(weights @ slopes**2), beyond(values, weights, curve))
    if counted[name] == name:
        return _Term(float(weights.sum()), beyond(values, weights))
    curve, below = _curve(network, network.producer[name]), np.cumsum(weights) - weights / 2
    source = counted[name], curve, lambda ends: np.interp(ends, values, below, 0, weights.sum())
    return _Term(float(weights.sum()), beyond(curve(values), weights), source)


def _aligned(extent: Range, terms: list[_Term], ranges: dict[str, Range]) -> Range:
    """An activation meets only the 256 values of its input, so some scales round its results far less."""
    inputs = {term: Encoding.for_range(*ranges[term.source[0]], "uint8") for term in terms if term.source}
    if not inputs or extent[0] == extent[1]:
        return extent
    exact = [grid.scale / parts for grid in inputs.values() for parts in (1, 2)]
    scales = np.concatenate([NEARBY * (extent[1] - extent[0]) / 255, exact]).astype(np.float32).astype(float)
    lows = -np.minimum(np.ceil(-extent[0] / scales - 0.5), 255) * scales
    highs, harm = lows + 255 * scales, np.zeros_like(scales)
    for term in terms:
        harm += term.clipping(lows) + term.clipping(highs)
        if term.source:
            (first, last), step, (_, curve, below) = inputs[term].steps, inputs[term].scale, term.source
            steps = curve(np.arange(first, last + 1) * step) / scales[:, None]
            weights = np.diff(below((np.arange(first, last) + 0.5) * step), prepend=0, append=term.noise)
            harm += np.square(np.rint(steps) - steps) @ weights * scales**2
        else:
            harm += term.noise * scales**2 / 12
    return float(lows[harm.argmin()]), float(highs[harm.argmin()])


def choose_ranges(
    network: Network,
    extremes: Extremes,
    histograms: Tensors,
    quantization: Quantization,
    *,
    pixel_input: bool,
) -> dict[str, Range]:
    counted, chosen = histograms_needed(network), {}
    ranges: dict[str, Range] = {}
    for group in tuned_groups(network):
        extent = span(group, extremes)
        terms = [term for name in group if (term := _term(network, name, counted, histograms))]
        if pixel_input and network.input in group and extent[0] == 0 and extent[1] < 256:
            extent = PIXELS
        elif noise := sum(term.noise for term in terms):
            extent, chosen[group] = best_range(extent, noise, _together(terms), quantization), terms
        ranges |= dict.fromkeys(group, extent)
    if quantization == "uint8":
        for group, terms in chosen.items():
            ranges |= dict.fromkeys(group, _aligned(ranges[group[0]], terms, ranges))
    return {name: ranges[name] for name in network.stored}


def _together(terms: list[_Term]) -> Curve:
    return lambda ends: np.sum([term.clipping(ends) for term in terms], axis=0)
