"""Fits one layer's weights to examples, and rounds them so that their errors cancel."""

import numpy as np

from pipeline.encoding import Encoding
from pipeline.quantize.clipping import best_range, beyond
from pipeline.quantize.observe import Range
from pipeline.target import Quantization

BLOCK = 1152  # the most inputs that are fitted together; the work grows with its cube
RIDGES = (1e-3, 1e-2, 1e-1, 1, 10)  # the pull toward the old weights, as a share of each input's variance
DAMP = 1e-2
WCLIP = 2


def fit(
    matrix: np.ndarray,
    patches: np.ndarray,
    misses: np.ndarray,
    held: int,
    harm: np.ndarray,
    step: float,
    quantization: Quantization,
) -> tuple[np.ndarray, Range]:
    """Rounded weights that take back as much as they can of `misses`, and their range.

    `matrix` is group x output x input, `patches` group x input x example, `misses` group x output x example,
    and `harm` group x output. The first `held` examples choose the ridge. `step` is that of the input.
    """
    count, width = patches.shape[2], matrix.shape[2]
    size = -(-width // -(-width // BLOCK))
    matrix, blocks = matrix.astype(np.float64), []
    for start in range(0, width, size):
        block = slice(start, start + size)
        parts = [(patches[:, block, part], misses[..., part]) for part in (slice(held), slice(held, None))]
        grams = [(inputs @ inputs.mT).astype(np.float64) for inputs, _ in parts]
        pulls = [(inputs @ missed.mT).astype(np.float64) for inputs, missed in parts]
        gram = grams[0] + grams[1]
        spread = np.diagonal(gram, axis1=1, axis2=2) + count * step**2 / 12
        change = _correction(grams, pulls, spread, harm)
        matrix[..., block] += change
        if size < width:
            misses = misses - change.astype(np.float32) @ patches[:, block]
        blocks.append((block, *_feedback(gram, spread, DAMP + 0.3 * size / count)))

    costs = np.concatenate([cost for *_, cost in blocks], axis=1)
    extent = _weight_range(matrix, harm[..., None] * costs[:, None], quantization)
    encoding = Encoding.for_range(*extent, quantization)
    for block, order, feedback, _ in blocks:
        columns = np.arange(width)[block][order]
        matrix[..., columns] = _round(matrix[..., columns] / encoding.scale, feedback, encoding.steps)
    return matrix.astype(np.float32) * np.float32(encoding.scale), extent


def _damped(gram: np.ndarray, extra: np.ndarray) -> np.ndarray:
    damped = gram.copy()
    np.einsum("gii->gi", damped)[...] += extra
    return damped


def _correction(
    grams: list[np.ndarray], pulls: list[np.ndarray], spread: np.ndarray, harm: np.ndarray
) -> np.ndarray:
    """Ridge regression with the ridge that does best on the held examples; none if every ridge does worse."""
    best, gain = None, 0.0
    for ridge in reversed(RIDGES):
        trial = np.linalg.solve(_damped(grams[1], ridge * spread), pulls[1])
        found = float(((trial * (2 * pulls[0] - grams[0] @ trial)).sum(axis=1) * harm).sum())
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
    clipping = beyond(extent[0] + width * np.arange(len(weights)), WCLIP * weights)
    return best_range(extent, float(weights.sum()), clipping, quantization)


def _round(steps: np.ndarray, feedback: np.ndarray, bounds: tuple[int, int]) -> np.ndarray:
    """Input by input, each weight first takes on its part of the errors so far (the GPTQ and LDLQ method)."""
    wanted = steps.mT.astype(np.float32, order="C")
    errors, rounded = np.zeros_like(wanted), np.empty_like(wanted)
    for start in range(0, wanted.shape[1], 64):
        chunk = slice(start, start + 64)
        aims = wanted[:, chunk] + feedback[:, chunk, :start] @ errors[:, :start]
        for at, aim in enumerate(aims.swapaxes(0, 1), start):
            aim += (feedback[:, at, None, start:at] @ errors[:, start:at])[:, 0]
            np.minimum(np.maximum(np.rint(aim), bounds[0]), bounds[1], out=rounded[:, at])
            errors[:, at] = wanted[:, at] - rounded[:, at]
    return rounded.mT
