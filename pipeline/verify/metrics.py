"""How far one tensor lies from another."""

import math

import numpy as np

# A group this far below 1 is judged as if it were this large: float32 sigmoids are only good to 1e-7.
FLOOR = 1e-3


def magnitude(values: np.ndarray) -> float:
    """The largest finite one."""
    sizes = np.abs(values.astype(np.float32, copy=False))
    largest = float(sizes.max(initial=0))  # many times quicker than with a mask
    return largest if math.isfinite(largest) else float(sizes.max(initial=0, where=np.isfinite(sizes)))


def largest_gap(expected: np.ndarray, got: np.ndarray) -> float:
    """The largest difference between tensors of one shape. Infinities and NaNs must stand in both."""
    with np.errstate(invalid="ignore", over="ignore"):
        gaps = np.abs(expected.astype(np.float32, copy=False) - got.astype(np.float32, copy=False))
    if math.isfinite(gap := float(gaps.max(initial=0))):
        return gap
    finite = np.isfinite(expected)
    return magnitude(gaps[finite]) if np.array_equal(finite, np.isfinite(got)) else math.inf


def difference(expected: np.ndarray, got: np.ndarray) -> float:
    """The largest gap as a share of the magnitude; for integers, the share of values that differ."""
    if expected.shape != got.shape:
        return math.inf
    if expected.dtype.kind != "f":
        return float(np.count_nonzero(expected != got) / max(expected.size, 1))
    return largest_gap(expected, got) / (magnitude(expected) or FLOOR)
