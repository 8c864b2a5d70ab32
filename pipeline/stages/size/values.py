"""Works out, at both sizes, the tensors that constants and shapes alone make."""

from collections.abc import Callable

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, input_names, output_names
from pipeline.graph.runtime import DoesNotRun, run_nodes
from pipeline.stages.size import axes
from pipeline.stages.size.axes import Part
from pipeline.stages.size.walk import FollowedTensor, SizeDoesNotFit, SizeWalk


def _unsqueeze(node: ir.Node, data: np.ndarray, where: np.ndarray | None = None) -> np.ndarray:
    return np.expand_dims(data, tuple(np.ravel(attribute(node, "axes", where)).tolist()))


# The bulk of shape arithmetic, which is not worth an onnxruntime session a node.
_DIRECT: dict[str, Callable[..., np.ndarray]] = {
    "Identity": lambda _, data: data,
    "Cast": lambda node, data: data.astype(ir.DataType(attribute(node, "to")).numpy()),
    "Gather": lambda node, data, indices: np.take(data, indices, attribute(node, "axis", 0)),
    "Concat": lambda node, *pieces: np.concatenate(pieces, attribute(node, "axis")),
    "Unsqueeze": _unsqueeze,
    "Add": lambda _, left, right: left + right,
    "Sub": lambda _, left, right: left - right,
    "Mul": lambda _, left, right: left * right,
}


def known(before: np.ndarray, after: np.ndarray, computed: frozenset[str] = frozenset()) -> FollowedTensor:
    """`computed` holds the input's changing axes, if their lengths went into it."""
    shape = tuple(
        axes.fixed(old) if old == new else (Part(old, new, "?", computed),)
        for old, new in zip(before.shape, after.shape, strict=True)
    )
    return FollowedTensor(shape, before, after, bool(computed))


def measure(walk: SizeWalk, node: ir.Node) -> FollowedTensor:
    """The output of Shape or Size."""
    shape = walk.shape(node)[attribute(node, "start", 0) : attribute(node, "end")]
    lengths = [np.array([length(axis) for axis in shape], np.int64) for length in (axes.old, axes.new)]
    before, after = (np.array(row.prod()) if node.op_type == "Size" else row for row in lengths)
    return known(before, after, axes.follows(*shape))


def evaluate(walk: SizeWalk, node: ir.Node, opset: int) -> list[FollowedTensor]:
    """The outputs of a node whose inputs are all known."""
    inputs = walk.inputs(node)
    try:
        after = before = _run(node, [tensor.old for tensor in inputs], opset)
    except (DoesNotRun, ValueError, IndexError) as error:
        raise SizeDoesNotFit(node, f"fails ({error})") from None
    if not all(isinstance(value, np.ndarray) for value in before):
        return [FollowedTensor(None) for _ in before]
    if not any(tensor.computed for tensor in inputs):
        return [known(value, value) for value in before]
    try:
        if not all(np.array_equal(tensor.old, tensor.new) for tensor in inputs):  # type: ignore[arg-type]
            after = _run(node, [tensor.new for tensor in inputs], opset)
    except (DoesNotRun, ValueError, IndexError):
        # Partly baked. As a plain constant, it is rebuilt where it meets the picture's data.
        return [known(value, value) for value in before]
    changing = axes.follows(tuple(walk.sides.values()))
    return [
        known(old, new, changing) if old.ndim == new.ndim else known(old, old)
        for old, new in zip(before, after, strict=True)
    ]


def _run(node: ir.Node, inputs: list, opset: int) -> list:
    if direct := _DIRECT.get(node.op_type):
        return [np.asarray(direct(node, *inputs))]
    given = dict(zip(filter(None, input_names(node)), inputs, strict=True))
    return list(run_nodes([node], opset, given, output_names(node)).values())
