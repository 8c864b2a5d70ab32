"""What a gradient rule gives, and the step that several rules share."""

from collections.abc import Callable

import numpy as np

# It takes the forward pass's values and the gradients of a layer's outputs, and returns those of its inputs.
Pullback = Callable[..., list[np.ndarray]]


def summed_to(gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sums a gradient over the axes along which a tensor of this shape was broadcast."""
    if gradient.shape == shape:
        return gradient
    padded = (1,) * (gradient.ndim - len(shape)) + shape
    return gradient.sum(tuple(axis for axis, length in enumerate(padded) if length == 1)).reshape(shape)
