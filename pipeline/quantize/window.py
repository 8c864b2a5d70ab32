"""The geometry of a sliding window, for Conv and ConvTranspose."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from pipeline.quantize.layers import Layer
from pipeline.quantize.network import Network


@dataclass(frozen=True)
class Window:
    """It slides over the `large` map, and gives one value of the `small` one at each stop."""

    kernel: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    before: tuple[int, ...]  # the padding at the start of each axis
    large: tuple[int, ...]
    small: tuple[int, ...]

    @classmethod
    def of(cls, network: Network, layer: Layer) -> "Window":
        large, small = network.shapes[layer.inputs[0]][2:], network.shapes[layer.name][2:]
        if layer.op == "ConvTranspose":
            large, small = small, large
        kernel, ones = network.constants[layer.node.input[1]].shape[2:], [1] * len(large)
        strides, dilations = layer.attribute("strides", ones), layer.attribute("dilations", ones)
        before = layer.attribute("pads", [0] * len(large))[: len(large)]
        if (mode := layer.attribute("auto_pad", b"")).startswith(b"SAME"):
            reach = _reach(kernel, strides, dilations, small)
            before = (np.maximum(reach - large, 0) + (mode == b"SAME_LOWER")) // 2
        return cls(tuple(kernel), tuple(strides), tuple(dilations), tuple(before), large, small)

    @property
    def pointwise(self) -> bool:
        return self.large == self.small and set(self.kernel) == set(self.strides) == {1}

    def canvas(self, leading: tuple[int, ...]) -> np.ndarray:
        """An array for the large map with its padding."""
        reach = _reach(self.kernel, self.strides, self.dilations, self.small)
        size = np.maximum(reach, np.add(self.before, self.large))
        return np.zeros((*leading, *size), np.float32)

    def inside(self, canvas: np.ndarray) -> np.ndarray:
        spans = (slice(start, start + length) for start, length in zip(self.before, self.large, strict=True))
        return _cut(canvas, spans)

    def padded(self, values: np.ndarray) -> np.ndarray:
        canvas = self.canvas(values.shape[: -len(self.large)])
        self.inside(canvas)[...] = values
        return canvas

    def taps(self, canvas: np.ndarray) -> Iterator[np.ndarray]:
        """For each place in the kernel, a view of what it meets at every stop."""
        for place in itertools.product(*map(range, self.kernel)):
            axes = zip(place, self.dilations, self.strides, self.small, strict=True)
            spans = (
                slice(at * gap, at * gap + (stops - 1) * step + 1, step) for at, gap, step, stops in axes
            )
            yield _cut(canvas, spans)


def _cut(canvas: np.ndarray, spans: Iterable[slice]) -> np.ndarray:
    """Batch and channel stay whole."""
    return canvas[(slice(None), slice(None), *spans)]


def _reach(*geometry: tuple[int, ...]) -> np.ndarray:
    kernel, strides, dilations, stops = map(np.array, geometry)
    return (stops - 1) * strides + (kernel - 1) * dilations + 1
