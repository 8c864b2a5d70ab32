"""One pass over the graph, which follows the input's axes through every node."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, constant_of
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import ImageInput
from pipeline.stages.size import values
from pipeline.stages.size.axes import Axis, FollowedShape, Source, fixed, follows, moves
from pipeline.stages.size.rules import RULES
from pipeline.stages.size.rules.arrange import reduced_axes
from pipeline.stages.size.walk import FollowedTensor, SizeWalk, Unexplained

_PICKS = (ops_with(Trait.GATHERS | Trait.SIZED_BY_RESULT) - {"Loop"}) | {"RoiAlign"}
_MEASURES = ops_with(Trait.MEASURES)
_CONTROL_FLOW = ops_with(Trait.CONTROL_FLOW)
# Where a small constant may stand for a length.
_ARITHMETIC = frozenset(
    {
        "Mul",
        "Div",
        "Mod",
        "Clip",
        "Min",
        "Max",
        "Sub",
        "Add",
        "Less",
        "Greater",
        "LessOrEqual",
        "GreaterOrEqual",
        "Equal",
    }
)
_MOST_SCALARS = 36  # nine anchors of four numbers
_KEEPS_SUMS = ops_with(Trait.RESHAPES) | {"Transpose", "Cast", "Identity", "Add", "Sub", "Neg", "Abs", "Sqrt"}


def follow(model: ir.Model, image: ImageInput, walk: SizeWalk, *, lenient: bool = False) -> SizeWalk:
    """Fills in `walk`. `lenient` passes over nodes that no rule explains, and over all that follows them."""
    _enter(model.graph, image, walk)
    _visit(walk, model.graph, model.opset_imports.get("", 0), lenient)
    return walk


def _visit(walk: SizeWalk, graph: ir.Graph, opset: int, lenient: bool) -> None:
    for value in graph.initializers.values():
        array = constant_of(value)
        walk.tensors[value] = FollowedTensor(None) if array is None else values.known(array, array)
    for node in graph:
        inputs = walk.inputs(node)
        try:
            if (branch := _taken_branch(node, inputs)) is not None:
                _visit(walk, branch, opset, lenient)
                outputs = [walk.tensors[value] for value in branch.outputs]
            else:
                outputs = _outputs(walk, node, inputs, opset)
        except Unexplained as stop:
            if not lenient or stop.ratio is not None:
                raise
            if node.op_type in RULES and all(tensor.shape is not None for tensor in inputs):
                walk.passed_over.append(str(stop))
            outputs = [FollowedTensor(None)] * len(node.outputs)
        for value, tensor in zip(node.outputs, outputs, strict=True):
            walk.tensors[value] = _registered(walk, value, tensor)


def _taken_branch(node: ir.Node, inputs: list[FollowedTensor]) -> ir.Graph | None:
    """Of an If whose condition is known, and the same at both sizes."""
    if node.op_type != "If" or inputs[0].old is None or inputs[0].old != inputs[0].new:
        return None
    return node.attributes["then_branch" if inputs[0].old else "else_branch"].as_graph()


def _enter(graph: ir.Graph, image: ImageInput, walk: SizeWalk) -> None:
    picture = next(value for value in graph.inputs if value.name == image.name)
    assert picture.shape is not None
    sides = {letter: (part,) for letter, part in walk.sides.items()}
    shape = tuple(
        sides.get(letter) or fixed(dim if isinstance(dim, int) else 3)
        for letter, dim in zip(image.layout, picture.shape, strict=True)
    )
    named = {
        str(dim): axis for dim, axis in zip(picture.shape, shape, strict=True) if getattr(dim, "value", None)
    }
    for value in graph.inputs:
        walk.tensors[value] = _registered(
            walk, value, FollowedTensor(shape if value is picture else _declared(value, named))
        )


def _declared(value: ir.Value, named: Mapping[str, Axis]) -> FollowedShape | None:
    if value.shape is None or not all(isinstance(dim, int) or str(dim) in named for dim in value.shape):
        return None
    return tuple(fixed(dim) if isinstance(dim, int) else named[str(dim)] for dim in value.shape)


def _outputs(walk: SizeWalk, node: ir.Node, inputs: list[FollowedTensor], opset: int) -> list[FollowedTensor]:
    if node.op_type == "Constant" and (array := constant_of(node.outputs[0])) is not None:
        return [values.known(array, array)]
    inner = [walk.tensors[value] for value in _read_inside(node) if value in walk.tensors]
    if node.op_type in _MEASURES:
        return [FollowedTensor(None) if inputs[0].shape is None else values.measure(walk, node)]
    if inputs and not inner and not node.domain and all(tensor.old is not None for tensor in inputs):
        return values.evaluate(walk, node, opset)
    lost = any(tensor.shape is None for tensor in inputs + inner)
    try:
        shapes = _by_rule(walk, node, lost)
    except Unexplained:
        moving = any(
            follows(*tensor.shape or ()) or (tensor.computed and not lost) for tensor in inputs + inner
        )
        if moving:
            raise
        shapes = [None if lost else _declared(value, {}) for value in node.outputs]
    if node.op_type in _ARITHMETIC:
        for slot in range(len(node.inputs)):
            tensor = walk.tensor(node, slot)
            if tensor and tensor.old is not None and tensor.baked and _few_values(tensor.old):
                walk.scalars.append((node, slot))
    shapes = shapes if isinstance(shapes, list) else [shapes] * len(node.outputs)
    sums = () if lost else _sums(walk, node, inputs)
    return [
        FollowedTensor(shape, indexes=_indexes(walk, node, inputs, output), sums=sums if moves(sums) else ())
        for output, shape in enumerate(shapes)
    ]


def _few_values(values: np.ndarray) -> bool:
    return 0 < values.size <= _MOST_SCALARS or (values.size > 0 and values.min() == values.max())


def _sums(walk: SizeWalk, node: ir.Node, inputs: list[FollowedTensor]) -> Axis:
    if node.op_type in ("ReduceSum", "ReduceSumSquare", "ReduceL1", "ReduceL2"):
        return inputs[0].sums + sum((walk.shape(node)[index] for index in reduced_axes(walk, node)), ())
    if node.op_type == "MatMul":
        return walk.shape(node)[-1]
    if node.op_type == "Gemm":
        return walk.shape(node)[0 if attribute(node, "transA") else 1]
    if node.op_type == "Einsum":
        terms, _, result = attribute(node, "equation").replace(" ", "").partition("->")
        first = zip(terms.split(",")[0], walk.shape(node), strict=False)
        return sum((axis for letter, axis in first if letter not in result), ())
    return next((tensor.sums for tensor in inputs if tensor.sums), ()) if node.op_type in _KEEPS_SUMS else ()


def _by_rule(walk: SizeWalk, node: ir.Node, lost: bool) -> FollowedShape | list[FollowedShape | None] | None:
    if node.domain or node.op_type not in RULES:
        raise Unexplained(node, "has no rule for a new size")
    if lost and node.op_type not in _PICKS:
        raise Unexplained(node, "meets a tensor whose shape depends on the picture's content")
    try:
        return RULES[node.op_type](walk, node)
    except (ValueError, ZeroDivisionError) as error:  # a rank that the rule cannot unpack, or an empty axis
        raise Unexplained(node, f"has a form that no rule for a new size covers ({error})") from None


def _read_inside(node: ir.Node) -> list[ir.Value]:
    """What the branches of an If or the body of a Loop read and give."""
    if node.op_type not in _CONTROL_FLOW:
        return []
    graphs = [item.as_graph() for item in node.attributes.values() if item.type == ir.AttributeType.GRAPH]
    reads = [value for graph in graphs for inner in graph.all_nodes() for value in inner.inputs if value]
    return reads + [value for graph in graphs for value in graph.outputs]


def _indexes(walk: SizeWalk, node: ir.Node, inputs: list[FollowedTensor], output: int) -> Axis:
    """The moving axis whose positions an output holds."""
    shape, op = inputs[0].shape if inputs else None, node.op_type
    if shape and (op in ("ArgMax", "ArgMin") or (op == "TopK" and output == 1)):
        axis = shape[attribute(node, "axis", -1 if op == "TopK" else 0)]
    elif shape and op in ("NonMaxSuppression", "NonZero"):
        axis = next((axis for axis in reversed(shape) if moves(axis)), ())
    else:
        carriers = inputs[:1] if op in _PICKS else inputs
        return next((tensor.indexes for tensor in carriers if tensor.indexes), ())
    return axis if moves(axis) else ()


def _registered(walk: SizeWalk, value: ir.Value, tensor: FollowedTensor) -> FollowedTensor:
    """Notes the tensor's maps, and makes it the place to read the lengths that it is the first to have."""
    if tensor.shape is None or tensor.old is not None:
        return tensor
    shape = list(tensor.shape)
    for index, axis in enumerate(tensor.shape):
        part = axis[0]
        if part.role and len(axis) == 1:
            if part.source is None:
                shape[index] = (replace(part, source=Source(value, index)),)
            if part not in (maps := walk.maps[part.role, part.old]):
                maps.append(shape[index][0])
    return replace(tensor, shape=tuple(shape))
