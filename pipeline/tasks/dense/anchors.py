"""The anchors that families of detectors publish, and a test of whether a table fits a model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pipeline.codegen.as_python import compiled
from pipeline.codegen.values import Program, inputs_of
from pipeline.portable.fit import Size
from pipeline.tasks.dense.decode import to_parts
from pipeline.tasks.dense.form import DenseForm, Grid
from pipeline.tasks.task import OutputSamples

FITS = 0.08  # the largest disagreement of a table that is taken for the model's own
_LEAST_SCORE = 0.15
_MOST_CANDIDATES = 300  # of one picture
_FEWEST_PAIRS = 8

Anchors = Sequence[Sequence[float]]  # for each level, the width and the height of each anchor in pixels


@dataclass(frozen=True)
class Table:
    strides: Sequence[float]
    anchors: Anchors

    @property
    def grids(self) -> tuple[Grid, ...]:
        return tuple(
            Grid(stride, len(sizes) // 2) for stride, sizes in zip(self.strides, self.anchors, strict=True)
        )


def _squares(*levels: Sequence[float]) -> Anchors:
    return [np.repeat(sides, 2).tolist() for sides in levels]


_PUBLISHED = {
    "YOLOv3 and YOLOv5": Table(
        (8, 16, 32), [(10, 13, 16, 30, 33, 23), (30, 61, 62, 45, 59, 119), (116, 90, 156, 198, 373, 326)]
    ),
    "YOLOv4 and YOLOv7": Table(
        (8, 16, 32), [(12, 16, 19, 36, 40, 28), (36, 75, 76, 55, 72, 146), (142, 110, 192, 243, 459, 401)]
    ),
    "YOLOv5's P6 models": Table(
        (8, 16, 32, 64),
        [
            (19, 27, 44, 40, 38, 94),
            (96, 68, 86, 152, 180, 137),
            (140, 301, 303, 264, 238, 542),
            (436, 615, 739, 380, 925, 792),
        ],
    ),
    "YOLOv3-tiny": Table((16, 32), [(10, 14, 23, 27, 37, 58), (81, 82, 135, 169, 344, 319)]),
    "YOLOv4-tiny": Table((16, 32), [(23, 27, 37, 58, 81, 82), (81, 82, 135, 169, 344, 319)]),
    "Yolo-FastestV2": Table(
        (16, 32),
        [(12.64, 19.39, 37.88, 51.48, 55.71, 138.31), (126.91, 78.23, 131.57, 214.55, 279.92, 258.87)],
    ),
    "YOLOv5-Face": Table(
        (8, 16, 32), [(4, 5, 8, 10, 13, 16), (23, 29, 43, 55, 73, 105), (146, 217, 231, 300, 335, 433)]
    ),
    "RetinaFace": Table((8, 16, 32), _squares((16, 32), (64, 128), (256, 512))),
    "UltraFace": Table((8, 16, 32, 64), _squares((10, 16, 24), (32, 48), (64, 96), (128, 192, 256))),
}
# MediaPipe's detectors give their boxes in pixels, so only the number of anchors in a cell matters.
MEDIAPIPE = [
    (Grid(8, 2), Grid(16, 6)),
    (Grid(16, 2), Grid(32, 6)),
    (Grid(8, 2), Grid(16, 2), Grid(32, 6)),
]


def as_published(grids: Sequence[Grid]) -> tuple[Grid, ...]:
    """A table holds for either rounding of the cells."""
    return tuple(Grid(grid.stride, grid.anchors_per_cell) for grid in grids)


def tables(network: Size) -> list[Table]:
    return [*_PUBLISHED.values(), *(_ssd(network.width) if network.height == network.width else ())]


def _ssd(side: int) -> Iterator[Table]:
    """Yields the default boxes of the MobileNet SSDs of TensorFlow and of torchvision, for this input size."""
    strides = [round(side / math.ceil(side / (16 << level)), 4) for level in range(6)]
    scales = [*np.linspace(0.2, 0.95, 6), 1]

    def sizes(*boxes: tuple[float, float], most: float = math.inf) -> list[float]:
        """Each box is a scale and an aspect ratio."""
        return [
            round(side * min(scale * ratio**power, most), 2)
            for scale, ratio in boxes
            for power in (0.5, -0.5)
        ]

    between = [(math.sqrt(scales[level] * scales[level + 1]), 1) for level in range(6)]
    wide = [[(scale, ratio) for ratio in (2, 1 / 2, 3, 1 / 3)] for scale in scales]
    rest = (sizes((scales[level], 1), *wide[level], between[level]) for level in range(1, 6))
    yield Table(strides, [sizes((0.1, 1), *wide[0][:2]), *rest])
    yield Table(
        strides, [sizes((scales[level], 1), between[level], *wide[level], most=1) for level in range(6)]
    )


def placeholder(grids: Sequence[Grid]) -> Anchors:
    """Returns squares of a few strides, with which boxes lie in the right places at least."""
    return _squares(*([grid.stride * 2 * (at + 1) for at in range(grid.anchors_per_cell)] for grid in grids))


def disagreement(form: DenseForm, sampled: OutputSamples) -> float:
    """Returns the median |log(size / other size)| over the pairs of anchors that find one object.

    With the right table, all anchors give an object the same size. It is infinite where too few pairs are found.
    """
    inputs = inputs_of(output.shape for output in sampled.outputs)
    parts = to_parts(form, inputs, sampled.network)
    decode = compiled(Program(inputs, {name: parts[name] for name in ("corners", "scores", "classes")}, {}))
    kinds = np.concatenate(
        [
            1000 * at + np.arange(level.grid.rows(sampled.network)) % level.grid.anchors_per_cell
            for at, level in enumerate(form.levels)
        ]
    )
    errors = []
    for run in sampled.runs:
        with np.errstate(all="ignore"):
            corners, scores, classes = decode(list(run))
            rows = np.flatnonzero(scores >= _LEAST_SCORE)
            rows = rows[np.argsort(-scores[rows], kind="stable")[:_MOST_CANDIDATES]]
            centres, sizes = (
                (corners[rows, :2] + corners[rows, 2:]) / 2,
                corners[rows, 2:] - corners[rows, :2],
            )
            is_near = (abs(centres[:, None] - centres) < 0.15 * np.minimum(sizes[:, None], sizes)).all(axis=2)
            is_pair = is_near & (classes[rows, None] == classes[rows]) & (kinds[rows, None] < kinds[rows])
            errors.append(abs(np.log(sizes[:, None] / sizes)).mean(axis=2)[is_pair])
    found = np.nan_to_num(np.concatenate(errors), nan=1)
    return float(np.median(found)) if len(found) >= _FEWEST_PAIRS else math.inf
