"""Fits one layer's weights to examples, and rounds them so that their errors cancel."""

import math

import numpy as np

from pipeline.quantize.clipping import best_range, beyond
from pipeline.quantize.observe import Range
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding

BLOCK = 576  # the most inputs that are fitted at once; later blocks take back what earlier ones missed
TRIED = 400_000  # weights that a layer rounds on trial, under at most 32 ranges
JUDGES = 64  # the outputs that choose the ridge
RIDGES = (1e-3, 1e-2, 1e-1, 1, 10)  # the pull toward the old weights, as a share of each input's variance
DAMP = 1e-2  # keeps the rounding from leaning on inputs that only these examples tie together


def fit(
    matrix: np.ndarray,
    patches: np.ndarray,
    misses: np.ndarray,
    harm: np.ndarray,
    step: float,
    quantization: Quantization,
) -> tuple[np.ndarray, Range]:
    """Rounded weights that take back as much as they can of `misses`, and their range.

    `matrix` is group x output x input, `patches` group x input x example, `misses` group x output x example,
    and `harm` group x output. The first quarter of the examples choose the ridge. `step` is that of the input.
    """
    count, width = patches.shape[2], matrix.shape[2]
    size = math.ceil(width / math.ceil(width / BLOCK))
    blocks = [slice(start, start + size) for start in range(0, width, size)]
    parts = slice(count // 4), slice(count // 4, None)
    grams = [
        [_product(patches[:, block, part], patches[:, block, part]) for part in parts] for block in blocks
    ]
    spreads = [np.einsum("gii->gi", held + rest) + count * step**2 / 12 for held, rest in grams]
    plans = [
        _feedback(held + rest, spread, DAMP + 0.3 * size / count)
        for (held, rest), spread in zip(grams, spreads, strict=True)
    ]

    fitted = matrix.copy()
    for block, gram, spread, (order, feedback, cost) in zip(blocks, grams, spreads, plans, strict=True):
        pulls = [_product(patches[:, block, part], misses[..., part]) for part in parts]
        fitted[..., block] += _correction(gram, pulls, spread, harm)
        columns = block.start + order
        if block is blocks[0]:
            costs = np.concatenate([cost for *_, cost in plans], axis=1)
            extent = _weight_range(fitted, harm[..., None] * costs[:, None], quantization)
            if quantization == "uint8" and len(blocks) == 1:
                extent = _luckiest(
                    extent, fitted[..., columns], feedback, harm[..., None] * cost[:, None, order]
                )
            encoding = Encoding.for_range(*extent, quantization)
            scale = np.float32(encoding.scale)
        fitted[..., columns] = _round(fitted[..., columns] / scale, feedback, *encoding.steps)[0] * scale
        if block is not blocks[-1]:
            misses = misses - (fitted[..., block] - matrix[..., block]) @ patches[:, block]
    if quantization == "uint8":  # a toolkit that takes no ranges then finds this grid from the extremes
        for at, end in zip((fitted.argmin(), fitted.argmax()), encoding.steps, strict=True):
            if end and abs(fitted.flat[at] / scale - end) < 2.5:
                fitted.flat[at] = end * scale
    return fitted, extent


def _product(these: np.ndarray, those: np.ndarray) -> np.ndarray:
    return (these @ those.mT).astype(np.float64)


def _damped(gram: np.ndarray, extra: np.ndarray) -> np.ndarray:
    damped = gram.copy()
    np.einsum("gii->gi", damped)[...] += extra
    return damped


def _correction(
    grams: list[np.ndarray], pulls: list[np.ndarray], spread: np.ndarray, harm: np.ndarray
) -> np.ndarray:
    """Ridge regression with the ridge that does best on the held examples; none if every ridge does worse."""
    judges = np.argsort(-harm.sum(axis=0), kind="stable")[:JUDGES]
    held, rest = (pull[..., judges] for pull in pulls)
    best, gain = None, 0.0
    for ridge in reversed(RIDGES):
        trial = np.linalg.solve(_damped(grams[1], ridge * spread), rest)
        found = float(((trial * (2 * held - grams[0] @ trial)).sum(axis=1) * harm[:, judges]).sum())
        if found <= gain:
            break
        best, gain = ridge, found
    if best is None:
        return np.zeros_like(pulls[0].mT)
    return np.linalg.solve(_damped(grams[0] + grams[1], best * spread), pulls[0] + pulls[1]).mT


def _feedback(
    gram: np.ndarray, spread: np.ndarray, damping: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The order of rounding, how each input's error passes to the later ones, and what each error then costs."""
    order = np.argsort(-spread.sum(axis=0), kind="stable")
    last_first = order[::-1]
    root = np.linalg.cholesky(_damped(gram, damping * spread)[:, last_first[:, None], last_first])[
        :, ::-1, ::-1
    ]
    diagonal = np.diagonal(root, axis1=1, axis2=2)
    return (
        order,
        (root / diagonal[:, None]).mT.astype(np.float32, order="C"),
        np.square(diagonal)[:, np.argsort(order)],
    )


def _weight_range(matrix: np.ndarray, costs: np.ndarray, quantization: Quantization) -> Range:
    extent = min(float(matrix.min()), 0), max(float(matrix.max()), 0)
    width = (extent[1] - extent[0]) / 1024 or 1
    weights = np.bincount(np.rint((matrix.ravel() - extent[0]) / width).astype(np.intp), costs.ravel())
    clipping = beyond(extent[0] + width * np.arange(len(weights)), weights)
    return best_range(extent, float(weights.sum()), clipping, quantization)


def _luckiest(extent: Range, matrix: np.ndarray, feedback: np.ndarray, costs: np.ndarray) -> Range:
    """Where a few weights do most of the harm, some ranges round them far better than others near by."""
    groups, outputs, width = matrix.shape
    if (count := min(TRIED // matrix.size, 32)) < 2 or extent[0] == extent[1]:
        return extent
    ends = np.clip(
        np.geomspace(0.93, 1.05, count)[:, None] * extent, min(matrix.min(), 0), max(matrix.max(), 0)
    )
    scales = ((ends[:, 1] - ends[:, 0]) / 255).astype(np.float32)
    lows = np.maximum(np.rint(ends[:, 0] / scales), -255)
    steps = (matrix[:, None] / scales[:, None, None]).reshape(groups, -1, width)
    _, left = _round(steps, feedback, np.repeat(lows, outputs), np.repeat(lows, outputs) + 255)
    harm = (np.square(left).reshape(groups, count, outputs, width) * costs[:, None]).sum(axis=(0, 2, 3))
    best = np.argmin(harm * scales.astype(float) ** 2)
    return float(lows[best]) * float(scales[best]), (float(lows[best]) + 255) * float(scales[best])


def _round(
    steps: np.ndarray, feedback: np.ndarray, low: np.ndarray | int, high: np.ndarray | int
) -> tuple[np.ndarray, np.ndarray]:
    """The whole steps, and each one's error that the later ones can't take back.

    Input by input, each weight first takes on its part of the errors so far: the GPTQ, or LDLQ, method.
    """
    wanted = steps.mT.astype(np.float32, order="C")
    errors, rounded, aims = np.zeros_like(wanted), np.empty_like(wanted), wanted.copy()
    for start in range(0, wanted.shape[1], 64):
        chunk = slice(start, start + 64)
        aims[:, chunk] += feedback[:, chunk, :start] @ errors[:, :start]
        for at, aim in enumerate(aims[:, chunk].swapaxes(0, 1), start):
            aim += (feedback[:, at, None, start:at] @ errors[:, start:at])[:, 0]
            np.minimum(np.maximum(np.rint(aim), low), high, out=rounded[:, at])
            errors[:, at] = wanted[:, at] - rounded[:, at]
    return rounded.mT, (aims - rounded).mT
