"""Compares two models cell by cell, before any threshold or NMS. That is far steadier than AP."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from pipeline.graph.runtime import Tensors

SHOWN = 0.3  # a cell counts where either model gives it this score
SEEN = 0.5  # a person counts from this score, and a keypoint from this visibility
AREA = 0.53  # of a box, that a person fills
SIGMAS = np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1000  # COCO's

Pairs = Iterable[tuple[Tensors, Tensors]]  # for each photo, the float model's results and the other's


@dataclass(frozen=True)
class ScoreError:
    rms: float
    mean: float


def first(results: Tensors) -> np.ndarray:
    return next(iter(results.values()))[0]


def with_objectness(results: Tensors) -> np.ndarray:
    return first(results)[:, 4] * first(results)[:, 5:].max(axis=1)


def heat(results: Tensors) -> np.ndarray:
    return first(results).max(axis=0).ravel()


def person(results: Tensors) -> np.ndarray:
    return first(results)[4]


def score_error(pairs: Pairs, scores: Callable[[Tensors], np.ndarray]) -> ScoreError:
    """The change of each cell's best score."""
    both = (np.array([scores(floats), scores(other)]) for floats, other in pairs)
    changes = np.concatenate([(two[1] - two[0])[two.max(axis=0) >= SHOWN] for two in both])
    return ScoreError(float(np.sqrt(np.square(changes).mean())), float(changes.mean()))


def keypoint_error(pairs: Pairs) -> float:
    """1 less COCO's keypoint similarity between the two models' keypoints of one cell."""
    similarities = []
    for floats, other in pairs:
        cells = person(floats) > SEEN
        wanted, got = (first(results)[5:, cells].T.reshape(-1, len(SIGMAS), 3) for results in (floats, other))
        areas = AREA * first(floats)[2:4, cells].prod(axis=0)
        distances = np.square(wanted - got)[..., :2].sum(axis=2)
        near, visible = np.exp(-distances / (8 * areas[:, None] * SIGMAS**2)), wanted[..., 2] > SEEN
        similarities += [row[seen].mean() for row, seen in zip(near, visible, strict=True) if seen.any()]
    return 1 - float(np.mean(similarities))
