"""Fits one layer's weights to examples by ridge regression, and rounds them so that their errors cancel (GPTQ)."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.quantize.observe import Range
from pipeline.quantize.tune.clipping import best_range, clipping_error
from pipeline.targets.chips import Quantization
from pipeline.targets.encoding import Encoding

BLOCK = 576  # the most inputs that are fitted at once; later blocks take back what earlier ones missed
TRIED = 400_000  # weights that a layer rounds on trial, under at most 32 ranges
VALIDATION_OUTPUTS = 64  # the most sensitive outputs, which choose the ridge
RIDGES = (1e-3, 1e-2, 1e-1, 1, 10)  # the pull toward the old weights, as a share of each input's variance
DAMP = 1e-2  # keeps the rounding from leaning on inputs that only these examples tie together
SCARCE_DAMP = 0.3  # more of that, times the inputs per example
CLIP_PENALTY = 5  # the largest weights may serve a class that is rare in these pictures
MOST_GAIN = 1.2
NEAR_END = 2.5  # in steps: a layer's least or greatest weight moves so far to reach the end of its range


@dataclass(frozen=True)
class _Block:
    """Inputs that are fitted together."""

    inputs: slice
    grams: list[np.ndarray]  # their Gram matrix on the validation examples, and on the others
    spread: np.ndarray  # each one's sum of squares, with that of its own rounding
    order: np.ndarray  # in which they are rounded
    feedback: np.ndarray  # how each one's rounding error passes to the later ones
    cost: np.ndarray  # what each one's error then costs


def fit(
    matrix: np.ndarray,
    patches: np.ndarray,
    results: np.ndarray,
    sensitivity: np.ndarray,
    step: float,
    quantization: Quantization,
    restored: float = 0,
) -> tuple[np.ndarray, Range]:
    """Rounded weights that come as near as they can to `results`, and their range.

    `matrix` is group x output x input, `patches` group x input x example, `results` group x output x example,
    and `sensitivity` group x output. `step` is that of the input.
    """
    count, width = patches.shape[2], matrix.shape[2]
    size = math.ceil(width / math.ceil(width / BLOCK))
    damping = DAMP + SCARCE_DAMP * size / count
    blocks = [_block(patches, slice(start, start + size), step, damping) for start in range(0, width, size)]

    if restored:
        gains = _gains(matrix, patches, results, blocks, sensitivity) ** np.float32(restored)
        matrix, results = matrix * gains, results * gains
    fitted, misses = matrix.copy(), results - matrix @ patches
    for block in blocks:
        inputs, columns = block.inputs, block.inputs.start + block.order
        fitted[..., inputs] += _correction(block, _products(patches[:, inputs], misses), sensitivity)
        if block is blocks[0]:
            extent = _weight_range(fitted, blocks, sensitivity, quantization)
            encoding = Encoding.for_range(*extent, quantization)
            scale = np.float32(encoding.scale)
        fitted[..., columns] = (
            _round(fitted[..., columns] / scale, block.feedback, *encoding.steps)[0] * scale
        )
        if block is not blocks[-1]:
            misses = misses - (fitted[..., inputs] - matrix[..., inputs]) @ patches[:, inputs]
    if quantization == "uint8":  # a toolkit that takes no ranges then finds this grid from the weights alone
        for at, end in zip((fitted.argmin(), fitted.argmax()), encoding.steps, strict=True):
            if end and abs(fitted.flat[at] / scale - end) < NEAR_END:
                fitted.flat[at] = end * scale
    return fitted, extent


def _gains(
    matrix: np.ndarray,
    patches: np.ndarray,
    results: np.ndarray,
    blocks: list[_Block],
    sensitivity: np.ndarray,
) -> np.ndarray:
    """For each output, the factor by which a least-squares fit shrinks the results toward their mean."""
    got = matrix @ patches
    for block in blocks:
        own = patches[:, block.inputs]
        got += _correction(block, _products(own, results - got), sensitivity).astype(np.float32) @ own
    kept = np.vecdot(got, results)
    gains = np.divide(np.vecdot(results, results), kept, out=np.ones_like(kept), where=kept > 0)
    return np.clip(gains, 1, MOST_GAIN)[..., None]


def _products(these: np.ndarray, those: np.ndarray) -> list[np.ndarray]:
    """Summed over the validation examples, which are the first quarter, and over the others."""
    parts = slice(these.shape[2] // 4), slice(these.shape[2] // 4, None)
    return [(these[..., part] @ those[..., part].mT).astype(np.float64) for part in parts]


def _damped(gram: np.ndarray, extra: np.ndarray) -> np.ndarray:
    damped = gram.copy()
    np.einsum("gii->gi", damped)[...] += extra
    return damped


def _correction(block: _Block, pulls: list[np.ndarray], sensitivity: np.ndarray) -> np.ndarray:
    """Ridge regression with the ridge that does best on the validation examples; none if every ridge does worse."""
    outputs = np.argsort(-sensitivity.sum(axis=0), kind="stable")[:VALIDATION_OUTPUTS]
    held, rest = (pull[..., outputs] for pull in pulls)
    best, gain = None, 0.0
    for ridge in reversed(RIDGES):
        trial = np.linalg.solve(_damped(block.grams[1], ridge * block.spread), rest)
        found = float(
            ((trial * (2 * held - block.grams[0] @ trial)).sum(axis=1) * sensitivity[:, outputs]).sum()
        )
        if found <= gain:
            break
        best, gain = ridge, found
    if best is None:
        return np.zeros_like(pulls[0].mT)
    return np.linalg.solve(
        _damped(block.grams[0] + block.grams[1], best * block.spread), pulls[0] + pulls[1]
    ).mT


def _block(patches: np.ndarray, inputs: slice, step: float, damping: float) -> _Block:
    """The largest inputs are rounded first. The feedback comes from a Cholesky factor of the Gram matrix."""
    grams = _products(patches[:, inputs], patches[:, inputs])
    gram = grams[0] + grams[1]
    spread = np.einsum("gii->gi", gram) + patches.shape[2] * step**2 / 12
    order = np.argsort(-spread.sum(axis=0), kind="stable")
    last_first = _damped(gram, damping * spread)[:, order[::-1, None], order[::-1]]
    root = np.linalg.cholesky(last_first)[:, ::-1, ::-1]
    diagonal = np.diagonal(root, axis1=1, axis2=2)
    feedback = (root / diagonal[:, None]).mT.astype(np.float32, order="C")
    return _Block(inputs, grams, spread, order, feedback, np.square(diagonal)[:, np.argsort(order)])


def _weight_range(
    matrix: np.ndarray, blocks: list[_Block], sensitivity: np.ndarray, quantization: Quantization
) -> Range:
    """Weighs finer steps against clipping, on a histogram of what each weight's error costs."""
    costs = sensitivity[..., None] * np.concatenate([block.cost for block in blocks], axis=1)[:, None]
    extent = min(float(matrix.min()), 0), max(float(matrix.max()), 0)
    width = (extent[1] - extent[0]) / 1024 or 1
    weights = np.bincount(np.rint((matrix.ravel() - extent[0]) / width).astype(np.intp), costs.ravel())
    clipping = clipping_error(extent[0] + width * np.arange(len(weights)), CLIP_PENALTY * weights)
    extent = best_range(extent, float(weights.sum()), clipping, quantization)
    if quantization != "uint8" or len(blocks) > 1:
        return extent
    order, feedback = blocks[0].order, blocks[0].feedback
    return search_range(
        extent, matrix[..., order], feedback, sensitivity[..., None] * blocks[0].cost[:, None, order]
    )


def search_range(extent: Range, matrix: np.ndarray, feedback: np.ndarray, costs: np.ndarray) -> Range:
    """Tries ranges near this one. Where a few weights cause most of the error, some round them far better."""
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
    total = (np.square(left).reshape(groups, count, outputs, width) * costs[:, None]).sum(axis=(0, 2, 3))
    best = np.argmin(total * scales.astype(float) ** 2)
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
