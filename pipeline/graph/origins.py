"""Finds where nodes that only move values put each of them, by running the nodes on the values' indices."""

import math
from collections.abc import Callable, Mapping

import numpy as np

from pipeline.graph.runtime import Tensors

Shapes = Mapping[str, tuple[int, ...]]

# float32 cannot count a large tensor's values, so an index goes through as two digits of this base.
_BASE = 4096


def origins(run: Callable[[Tensors], Tensors], shapes: Shapes) -> Tensors:
    """Returns, for each value of each output, its index in the inputs flattened and laid end to end.

    It is -1 for padding or a constant, which is recognised by not following when all inputs are raised by 1.
    """
    high, low = np.divmod(np.arange(sum(map(math.prod, shapes.values()))), _BASE)
    highs, lows, raised = (run(apart(digits.astype(np.float32), shapes)) for digits in (high, low, low + 1))
    with np.errstate(invalid="ignore"):  # The padding may be infinite.
        return {
            name: np.where(raised[name] - ones == 1, highs[name].astype(float) * _BASE + ones, -1).astype(int)
            for name, ones in lows.items()
        }


def apart(flat: np.ndarray, shapes: Shapes) -> Tensors:
    """Cuts values that lie end to end into tensors of these shapes."""
    parts = np.split(flat, np.cumsum([math.prod(shape) for shape in shapes.values()])[:-1])
    return {name: part.reshape(shape) for (name, shape), part in zip(shapes.items(), parts, strict=True)}
