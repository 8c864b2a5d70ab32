"""Whether a restated program gives the values that it should."""

import numpy as np

from pipeline.verify.claims import FLOAT32


def share_that_differs(got: np.ndarray, wanted: np.ndarray) -> float:
    """Of the values, by more than float32's rounding explains."""
    wanted = wanted.astype(np.float32, copy=False)
    if np.array_equal(got, wanted):
        return 0
    finite = np.abs(wanted[np.isfinite(wanted)])
    typical = float(np.median(finite)) if finite.size else 0
    return float(np.mean(~np.isclose(got, wanted, FLOAT32, FLOAT32 * typical + 1e-6, equal_nan=True)))
