"""Makes up a calibration picture whose least and greatest values, in every tensor, are the ranges that we want.

No photo has those: tuning clips long tails that every photo has. So the pixels follow the gradient of the ranges'
cost. The picture goes with a copy that has red and blue swapped, so the order in which a converter reads the
colours does not matter.
"""

import numpy as np

from pipeline.graph.runtime import Values
from pipeline.progress import track
from pipeline.quantize.canvas import Canvas
from pipeline.quantize.gradients.backward import Backward
from pipeline.quantize.ksnn.costs import Costs
from pipeline.quantize.memory import Forward
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Range
from pipeline.quantize.parallel import each

NEAR = 0.85  # values beyond this share of an end move with it, or the next would take its place
MOMENTA = (0.7, 0.9)  # Adam's
CALM = 1  # a pixel moves less if its gradient is not well over so many times the picture's RMS gradient


Extremes = dict[str, Range]  # by tensor, on one picture


def made_up(
    network: Network, costs: Costs, canvas: Canvas, pixels: np.ndarray, strides: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The best pixels that are met in one step for each of `strides`, and the ends that they give."""
    slope = _Slope(network, costs, canvas)
    mean, square = np.zeros_like(pixels), np.zeros_like(pixels)
    ends = slope.look(pixels)
    best, least = (pixels, ends), float(costs(ends))
    for step, stride in enumerate(track(strides, "Making up a picture for KSNN"), 1):
        gradient = slope.gradient(ends)
        gradient /= np.sqrt(np.square(gradient, dtype=float).mean()) or 1
        mean += (1 - MOMENTA[0]) * (gradient - mean)
        square += (1 - MOMENTA[1]) * (gradient**2 - square)
        size = np.sqrt(square / (1 - MOMENTA[1] ** step)) + CALM
        pixels = (pixels - np.float32(stride / (1 - MOMENTA[0] ** step)) * mean / size).clip(0, 255)
        if not np.isfinite(ends := slope.look(pixels)).all():
            break
        if (cost := float(costs(ends))) < least:
            best, least = (pixels, ends), cost
    return best


class _Slope:
    """The gradient of the ranges' cost, at the pixels that it last looked at."""

    def __init__(self, network: Network, costs: Costs, canvas: Canvas) -> None:
        self._network, self._costs, self._canvas = network, costs, canvas
        self._forward, self._backward = Forward(network, None, ()), Backward(network)
        sources = {name for one in costs.shared for name in one.sources}
        self._sources = [name for name in network.stored if name in sources]
        self._seen: list[tuple[Values, Extremes]] = []

    def look(self, pixels: np.ndarray) -> np.ndarray:
        """Gives the ends."""

        def run(picture: np.ndarray) -> tuple[Values, Extremes]:
            values = self._forward(picture)
            tensors = ((name, values[name]) for name in self._sources)
            return values, {name: (float(x.min(initial=0)), float(x.max(initial=0))) for name, x in tensors}

        self._seen.clear()
        self._seen += each(run, self._canvas.inputs(pixels))
        rows = (
            np.array([extremes[name] for _, extremes in self._seen for name in one.sources])
            for one in self._costs.shared
        )
        return np.array([(row[:, 0].min(), row[:, 1].max()) for row in rows]).reshape(-1, 2)

    def gradient(self, ends: np.ndarray) -> np.ndarray:
        network, costs = self._network, self._costs
        pulls = {
            name: list(zip(own, slopes, strict=True))
            for one, own, slopes in zip(costs.shared, ends, costs.slopes(ends), strict=True)
            for name in one.sources
        }

        def run(seen: tuple[Values, Extremes]) -> np.ndarray:
            values, extremes = seen

            def pulled(name: str, gradient: np.ndarray) -> np.ndarray:
                if name not in pulls:
                    return gradient
                return _pulled(gradient, values[name], extremes[name], pulls[name])

            last = {name: np.zeros_like(values[name]) for name in network.outputs if name in network.floats}
            found = (one for name, one in self._backward(values, last, pulled) if name == network.input)
            return np.nan_to_num(next(found, np.zeros_like(values[network.input])), posinf=0, neginf=0)

        return self._canvas.gradient(list(each(run, self._seen)))


def _pulled(
    gradient: np.ndarray, values: np.ndarray, extremes: Range, pulls: list[tuple[float, float]]
) -> np.ndarray:
    """Adds each end's slope, shared among the values near that end."""
    flat, gradient = values.ravel(), gradient.copy()
    for extreme, (end, slope), beyond in zip(extremes, pulls, (np.less, np.greater), strict=True):
        if slope and extreme / end > NEAR:
            places = np.flatnonzero(beyond(flat, np.float32(NEAR * end)))
            weights = np.square(flat[places] / end - NEAR)
            gradient.reshape(-1)[places] += slope * weights / max(weights.sum(), (1 - NEAR) ** 2)
    return gradient
