"""The examples that one layer's weights are fitted on, weighted as their errors would harm the outputs.

An error counts more at some places than at others, and more if it is alike on neighbouring places, where
later layers add it up and don't average it away. So examples are drawn as small tiles, by each tile's harm,
and a tile's mean is given the weight that the gradients say it has.
"""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.quantize.focus import Focus, tiles
from pipeline.quantize.linear import Linear
from pipeline.quantize.parallel import shared_out

DENSE = 24_000  # places that a layer is fitted on, over all pictures
GROUPED = 6_000  # a depthwise Conv has few weights to each result
MOST_VALUES = 16_000_000  # in the patches, which bounds the work for a wide layer
EVEN = 0.3  # the share of attention that is spread evenly, since other pictures will differ


@dataclass(frozen=True)
class Examples:
    """In the order of their pictures, and less their means where the layer has a bias."""

    patches: np.ndarray  # group x input x example
    results: np.ndarray  # group x output x example
    means: tuple[np.ndarray, np.ndarray]


def examples(
    linear: Linear, sources: np.ndarray, results: np.ndarray, focus: Focus, *, centred: bool
) -> Examples:
    """`sources` holds the layer's quantized input on each picture, and `results` its float result."""
    outputs, count = linear.by_place(results[0]).shape
    width = math.prod(linear.shape) // outputs
    if linear.window:
        places = tiles(results.shape[3:])
        harm = np.array([picture[linear.layer.name] for picture in focus.tiles], np.float64)
        attention = EVEN + (1 - EVEN) * harm / harm.mean() if 0 < harm.mean() < np.inf else np.ones_like(harm)
    else:
        places, attention = np.arange(count)[:, None], np.ones((len(results), count))
    size = places.shape[1]
    wanted = min(DENSE if linear.groups == 1 else GROUPED, MOST_VALUES // (width * linear.groups))
    drawn, weights = _draw(attention.ravel(), max(wanted // size, 1))
    starts = np.searchsorted(drawn, np.arange(len(results) + 1) * len(places))

    patches = np.empty((linear.groups, width, len(drawn) * size), np.float32)
    targets = np.empty((linear.groups, outputs // linear.groups, len(drawn) * size), np.float32)

    def gather(row: int) -> None:
        part = slice(starts[row] * size, starts[row + 1] * size)
        if len(own := places[drawn[starts[row] : starts[row + 1]] - row * len(places)].ravel()):
            patches[..., part] = linear.patches(sources[row], own)
            targets[..., part] = (
                linear.by_place(results[row]).take(own, axis=1).reshape(*targets.shape[:2], -1)
            )

    shared_out(gather, len(results))
    boost = math.sqrt(focus.smoothness(linear.layer.name, size)) - 1
    mixing = (np.eye(size) + boost / size).astype(np.float32)
    weights = np.repeat(weights, size).astype(np.float32)
    weighted, means = [], []
    for values in (patches, targets):
        means.append(values @ weights[:, None] * np.float32(centred / weights.sum()))
        values -= means[-1]
        weighted.append((values.reshape(-1, size) @ mixing).reshape(values.shape))
        weighted[-1] *= np.sqrt(weights)
    return Examples(weighted[0], weighted[1], (means[0], means[1]))


def _draw(attention: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions drawn in proportion to `attention`, and how much each then counts."""
    if count >= len(attention):
        return np.arange(len(attention)), attention / attention.mean()
    marks = (np.arange(count) + np.random.default_rng(0).random(count)) * attention.sum() / count
    drawn, repeats = np.unique(np.searchsorted(np.cumsum(attention)[:-1], marks), return_counts=True)
    return drawn, repeats / repeats.mean()
