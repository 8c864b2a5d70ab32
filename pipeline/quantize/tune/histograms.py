"""Histograms of sensitivity: over the values of each tensor, and over the places in each picture."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from pipeline.graph.runtime import Tensors, Values
from pipeline.progress import track
from pipeline.quantize.network import Network
from pipeline.quantize.sensitivity import add_to, by_channel, traced
from pipeline.tasks.decoder import Decoder

# A histogram's bin is the leading bits of a float32, so it needs no range, and is 3% to 6% wide.
_SHIFT = 19
BINS = ((np.arange(1 << 32 - _SHIFT, dtype=np.uint32) << _SHIFT) | (1 << _SHIFT - 1)).view(np.float32)
TILE = 3
COUNTED = 1 << 16  # of one picture's values in one tensor
FLOOR = 0.02  # every value counts for this share of its channel's mean too, since other pictures will differ
# If a tensor's RMS is RUNAWAY times that of the values that matter, those beyond REACH times the latter get no floor.
RUNAWAY, REACH = 1.5, 6


@dataclass(frozen=True)
class Histograms:
    """Sums of squared gradients. `by_value` is keyed by tensor, and the others by layer with weights."""

    by_value: Tensors = field(default_factory=dict)  # in each of BINS
    by_channel: Tensors = field(default_factory=dict)
    smooth: Tensors = field(default_factory=dict)  # in the tiles' means, and in all
    by_tile: list[Tensors] = field(default_factory=list)  # for each picture

    def smoothness(self, name: str, size: int) -> float:
        """How many times more an error costs in a tile's mean than in the rest of its `size` places."""
        means, whole = self.smooth.get(name, (0, 0))
        return float(np.clip(means * (size - 1) / (whole - means), 1, 30)) if whole > means else 1

    def mapped(self, name: str, curve: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Returns a tensor's histogram by value, as it is after the values have passed through the curve."""
        finite = np.isfinite(BINS)
        return np.bincount(_bins_of(curve(BINS[finite])), self.by_value[name][finite], len(BINS))


def _bins_of(values: np.ndarray) -> np.ndarray:
    return values.view(np.uint32) >> _SHIFT


@cache
def tiles(shape: tuple[int, ...]) -> np.ndarray:
    """The places of a map, a row for each tile. The last tile on an axis overlaps the one before it."""
    places = np.zeros((1, 1), int)
    for length in shape:
        side = min(TILE, length)
        spans = np.minimum(np.arange(0, length, side), length - side)[:, None] + np.arange(side)
        places = (places[:, None, :, None] * length + spans[:, None]).reshape(len(places) * len(spans), -1)
    return places


def _within_reach(numbers: np.ndarray, weights: np.ndarray) -> np.ndarray | bool:
    """Says which values might matter in another picture. In most tensors, all might.

    Some detectors are trained only where objects are, and elsewhere their values run into the thousands.
    """
    squares = np.square(numbers)
    usual = np.vdot(squares, weights) / (weights.sum() or 1)
    return squares <= REACH**2 * usual if squares.mean() > RUNAWAY**2 * usual else True


def measure_histograms(
    network: Network,
    decoder: Decoder | None,
    pictures: Sequence[np.ndarray],
    counted: dict[str, str],
) -> Histograms:
    """`counted` maps each tensor that gets a histogram to the one whose values go into it."""
    weighted = {layer.name for layer in network.weighted}

    def measure(at: int, values: Values, gradients: Iterable[tuple[str, np.ndarray]]) -> Histograms:
        found = Histograms(by_tile=[{}])
        for name, gradient in gradients:
            rows = by_channel(gradient)
            if name in weighted:
                found.by_channel[name] = np.vecdot(rows, rows).sum(axis=0)
                places = tiles(gradient.shape[2:])
                found.by_tile[0][name] = np.einsum("cp,cp->p", rows[0], rows[0])[places].sum(axis=1)
                step = 1 + len(rows[0]) // 8  # a few channels are enough
                some = rows[0, at % step :: step].take(places.T, axis=1)
                found.smooth[name] = np.array(
                    [np.square(some.sum(axis=1)).sum() / places.shape[1], np.vdot(some, some)]
                )
            if name in counted:
                step = min(rows.size // COUNTED | 1, rows.shape[2])
                numbers = by_channel(values[counted[name]])[..., at % step :: step]
                bins = _bins_of(numbers)
                weights = np.square(rows[..., at % step :: step])
                weights += FLOOR * weights.mean(axis=2, keepdims=True) * _within_reach(numbers, weights)
                found.by_value[name] = np.bincount(bins.ravel(), weights.ravel(), len(BINS)) * step
        return found

    total = Histograms()
    for found in traced(measure, network, decoder, pictures, track(range(len(pictures)), "Weighing errors")):
        add_to(total.by_value, found.by_value)
        add_to(total.by_channel, found.by_channel)
        add_to(total.smooth, found.smooth)
        total.by_tile.extend(found.by_tile)
    return total
