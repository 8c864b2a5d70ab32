"""After a failed check: where the models part, and which common mistake would explain it."""

import itertools
from collections.abc import Iterator

import numpy as np
import onnx

from pipeline.errors import quoted
from pipeline.graph.nodes import label
from pipeline.graph.ports import written
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import View
from pipeline.verify.measure import difference


def explain(
    old: onnx.ModelProto,
    new: onnx.ModelProto,
    inputs: tuple[Tensors, Tensors],
    output: str,
    got: np.ndarray,
    tolerance: float,
) -> str:
    """`inputs` are the old and the new model's; `got` is what came out in place of the old `output`."""
    view = View(new)
    common = list(filter(view.producer, written(old.graph)))
    before, after = Session(old, common)(inputs[0]), Session(new, common)(inputs[1])
    differing = (
        name
        for name in common
        if isinstance(before[name], np.ndarray) and difference(before[name], after[name]) > tolerance
    )
    causes = _input_mistakes(old, inputs[0], output, got, tolerance)
    first = next(differing, "")
    if (writer := view.producer(first)) is None:
        place = "No inner tensor that both models have differs."
    else:
        place = f"The first tensor that differs is {quoted(first)}, from {label(writer)}."
        causes = itertools.chain(causes, _tensor_mistakes(first, before[first], after[first], tolerance))
    causes = itertools.chain(causes, _tensor_mistakes(output, before[output], got, tolerance))
    if cause := next(causes, None):
        return f"{place} {cause} would explain it."
    return f"{place} Neither a transpose nor a channel swap explains it."


def _input_mistakes(
    old: onnx.ModelProto, inputs: Tensors, output: str, got: np.ndarray, tolerance: float
) -> Iterator[str]:
    session = Session(old)
    for name, value in inputs.items():
        for mistake, wrong in _rearranged(value):
            try:
                result = session(inputs | {name: np.ascontiguousarray(wrong).reshape(value.shape)})[output]
            except DoesNotRun:
                continue
            if difference(result, got) <= tolerance:
                yield f"{mistake} of input {quoted(name)}"


def _tensor_mistakes(name: str, expected: np.ndarray, got: np.ndarray, tolerance: float) -> Iterator[str]:
    if expected.size != got.size or expected.dtype.kind != "f" or not got.any():
        return
    for mistake, wrong in _rearranged(expected):
        if difference(wrong.ravel(), got.ravel()) <= tolerance:
            yield f"{mistake} of {quoted(name)}"
    flat, other = expected.ravel().astype(np.float64), got.ravel()
    factor = flat @ other / (flat @ flat) if flat.any() else 1
    if abs(factor - 1) > tolerance and difference(flat * factor, other) <= tolerance:
        yield f"No transpose or channel swap, but a factor of {factor:.4g} on {quoted(name)}"


def _rearranged(value: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for axis in {1, value.ndim - 1} if value.ndim > 1 else ():
        if value.shape[axis] > 1:
            yield f"A channel swap (axis {axis} reversed)", np.flip(value, axis)
    long = [axis for axis, length in enumerate(value.shape) if length > 1]
    for order in itertools.islice(itertools.permutations(long), 1, 24):
        moved = dict(zip(long, order, strict=True))
        perm = [moved.get(axis, axis) for axis in range(value.ndim)]
        yield f"A transpose {perm}", value.transpose(perm)
