"""Chooses ranges. A narrower one has finer steps, and clips more; the best costs least in sum."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.network import SMOOTH, Group, Layer, Network
from pipeline.quantize.observe import MinMax, Range, span
from pipeline.quantize.tune.headroom import Headroom
from pipeline.quantize.tune.histograms import BINS
from pipeline.targets.chips import Quantization
from pipeline.targets.encoding import Encoding

SHRINK = np.geomspace(1, 1 / 4096, 239)  # the candidates for each end, as shares of its extreme
NEARBY = np.geomspace(0.85, 1.25, 100)  # the candidates for a scale, around the first choice
# How much clipping counts beside rounding, from the first layer to the one at DEEP, as a share of all, and beyond.
# The first layers round a flat area alike everywhere, which costs far more than noise would, and every picture shows
# their long tails. Deep layers have channels for rare things, of which a few pictures show too little.
CLIP_PENALTIES, DEEP = (0.2, 5), 0.6
OUTPUT_HEADROOM = 0.1  # of an output's range, since its few greatest values are the surest scores

Curve = Callable[[np.ndarray], np.ndarray]


def best_range(extent: Range, sensitivity: float, clipping: Curve, quantization: Quantization) -> Range:
    """`sensitivity` is the cost of rounding errors with variance 1, and `clipping` that of each candidate end."""
    if extent[0] == extent[1] or quantization == "int16":
        return extent
    if quantization == "int8":
        ends = 127 * Encoding.for_range(*extent, quantization).scale / 2.0 ** np.arange(7)
        end = float(
            ends[
                np.argmin(sensitivity * (ends / 127) ** 2 / 12 + clipping(ends) + clipping(-ends * 128 / 127))
            ]
        )
        return -end, end
    lows, highs = extent[0] * SHRINK, extent[1] * SHRINK
    cost = sensitivity * ((highs - lows[:, None]) / 255) ** 2 / 12 + clipping(lows)[:, None] + clipping(highs)
    low, high = np.unravel_index(cost.argmin(), cost.shape)
    return Encoding.for_range(lows[low], highs[high], quantization).range


def clipping_error(values: np.ndarray, weights: np.ndarray, curve: Curve = np.asarray) -> Curve:
    """The cost of clipping the values at each end, as it shows after `curve`."""
    order = np.argsort(values, kind="stable")
    values, results = values[order], curve(values[order])
    moments = weights[order] * results ** np.arange(3)[:, None]
    below = np.pad(np.cumsum(moments, axis=1), ((0, 0), (1, 0)))
    above = np.pad(np.cumsum(moments[:, ::-1], axis=1), ((0, 0), (1, 0)))[:, ::-1]

    def cost(ends: np.ndarray) -> np.ndarray:
        at, clipped = np.searchsorted(values, ends), curve(ends)
        count, total, squares = np.where(ends > 0, above[:, at], below[:, at])
        return squares - 2 * clipped * total + clipped**2 * count

    return cost


def tuned_groups(network: Network) -> list[Group]:
    """Every layer that can pass a range on does, so that no value is rounded twice for nothing."""
    return network.groups(lambda _, reader: network.passes_on(reader) or network.copies(reader))


def _activation(network: Network, name: str) -> Layer | None:
    """The tensor's only reader, if that puts each value through one and the same curve."""
    reader = network.only_reader(name)
    if reader is None or reader.op not in SMOOTH or reader.inputs != (name,) or network.clamped(name):
        return None
    return reader if None not in network.scalars(reader.operands) else None


def _rounds(network: Network, name: str) -> bool:
    layer = network.producer.get(name)
    if layer is None or layer.interpolates:
        return True
    return not (network.passes_on(layer) or network.shifts(layer))


def histograms_needed(network: Network) -> dict[str, str]:
    """An activation's input and output are both judged from the input's values and the output's gradient."""
    needed = {}
    for name in network.stored:
        if layer := _activation(network, name):
            needed[layer.name] = name
        elif _rounds(network, name):
            needed.setdefault(name, name)
    return needed


def curve_of(network: Network, layer: Layer, infinite: Range = (0, 0)) -> Curve:
    """Returns an elementwise layer as a function. `infinite` has the values that stand for its infinite results."""
    model = network.part([layer])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    session = Session(model, layer.outputs, threads=1)
    return lambda values: np.nan_to_num(
        session({layer.inputs[0]: values.astype(np.float32)})[layer.name].ravel().astype(np.float64),
        posinf=infinite[1],
        neginf=infinite[0],
    )


@dataclass(frozen=True)
class Term:
    """What it costs to round and to clip one tensor."""

    sensitivity: float
    clipping: Curve
    # For an activation's result: its input, the curve, and the sensitivity below each of the input's values.
    source: tuple[str, Curve, Curve] | None = None


def _term(
    network: Network, name: str, counted: dict[str, str], histograms: Tensors, penalty: float
) -> Term | None:
    reader = _activation(network, name)
    histogram = histograms.get(reader.name if reader else name)
    if histogram is None or not _rounds(network, name):
        return None
    used = np.flatnonzero((histogram > 1e-12 * histogram.max()) & np.isfinite(BINS))
    if not len(used := used[np.argsort(BINS[used])]):
        return None
    values, weights = BINS[used].astype(np.float64), histogram[used]
    if reader:
        curve, nudge = curve_of(network, reader), 1e-2 * np.abs(values) + 1e-3
        slopes = (curve(values + nudge) - curve(values - nudge)) / (2 * nudge)
        return Term(float(weights @ slopes**2), clipping_error(values, penalty * weights, curve))
    if counted[name] == name:
        return Term(float(weights.sum()), clipping_error(values, penalty * weights))
    curve, below = curve_of(network, network.producer[name]), np.cumsum(weights) - weights / 2
    source = counted[name], curve, lambda ends: np.interp(ends, values, below, 0, weights.sum())
    return Term(float(weights.sum()), clipping_error(curve(values), penalty * weights), source)


def terms_of(network: Network, histograms: Tensors) -> dict[str, Term]:
    """By tensor, for those that round values which matter."""
    counted = histograms_needed(network)
    depths = np.linspace(0, 1, len(network.stored))
    penalties = np.exp(np.interp(depths, (0, DEEP), np.log(CLIP_PENALTIES)))
    return {
        name: term
        for name, penalty in zip(network.stored, penalties, strict=True)
        if (term := _term(network, name, counted, histograms, penalty))
    }


def _aligned(extent: Range, terms: list[Term], ranges: dict[str, Range]) -> Range:
    """An activation meets only the 256 values of its input, so some scales round its results far less."""
    inputs = {term: Encoding.for_range(*ranges[term.source[0]], "uint8") for term in terms if term.source}
    if not inputs or extent[0] == extent[1]:
        return extent
    exact = [grid.scale / parts for grid in inputs.values() for parts in (1, 2)]
    scales = np.concatenate([NEARBY * (extent[1] - extent[0]) / 255, exact]).astype(np.float32).astype(float)
    lows = -np.minimum(np.ceil(-extent[0] / scales - 0.5), 255) * scales
    highs, cost = lows + 255 * scales, np.zeros_like(scales)
    for term in terms:
        cost += term.clipping(lows) + term.clipping(highs)
        if term.source:
            (first, last), step, (_, curve, below) = inputs[term].steps, inputs[term].scale, term.source
            steps = curve(np.arange(first, last + 1) * step) / scales[:, None]
            weights = np.diff(
                below((np.arange(first, last) + 0.5) * step), prepend=0, append=term.sensitivity
            )
            cost += np.square(np.rint(steps) - steps) @ weights * scales**2
        else:
            cost += term.sensitivity * scales**2 / 12
    return float(lows[cost.argmin()]), float(highs[cost.argmin()])


def choose_ranges(
    network: Network,
    min_max: MinMax,
    histograms: Tensors,
    quantization: Quantization,
    input_range: Range | None,
    headroom: Headroom,
) -> dict[str, Range]:
    """`input_range` is that of all the bytes that a picture can hold, if it is known."""
    known, chosen = terms_of(network, histograms), {}
    ranges: dict[str, Range] = {}
    for group in tuned_groups(network):
        extent = span(group, min_max)
        terms = [known[name] for name in group if name in known]
        if input_range and network.input in group and _holds(input_range, extent):
            extent = input_range
        elif sensitivity := sum(term.sensitivity for term in terms):
            low, high = best_range(extent, sensitivity, _total_clipping(terms), quantization)
            if quantization == "uint8" and not set(group).isdisjoint(network.outputs):
                high = max(high, min(high + OUTPUT_HEADROOM * (high - low), extent[1]))
            elif quantization == "uint8":
                high *= headroom.factor(group)
            extent, chosen[group] = (low, high), terms
        ranges |= dict.fromkeys(group, extent)
    if quantization == "uint8":
        for group, terms in chosen.items():
            ranges |= dict.fromkeys(group, _aligned(ranges[group[0]], terms, ranges))
    return {name: ranges[name] for name in network.stored}


def _holds(outer: Range, inner: Range) -> bool:
    step = (outer[1] - outer[0]) / 255
    return outer[0] - step < inner[0] and inner[1] < outer[1] + step


def _total_clipping(terms: list[Term]) -> Curve:
    return lambda ends: np.sum([term.clipping(ends) for term in terms], axis=0)
