"""Restates `tail.onnx` as a program that can be written in C and in NumPy, and checks the restatement."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import onnx

from pipeline.codegen import arithmetic, movement, windows
from pipeline.codegen.as_python import compiled
from pipeline.codegen.call import Call
from pipeline.codegen.closeness import share_that_differs
from pipeline.codegen.values import Program, Unwritable, Value, constant, inputs_of, reshape
from pipeline.errors import quoted
from pipeline.graph.nodes import label, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import dtype_of, opset_of, written
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import View

RULES = arithmetic.RULES | movement.RULES | windows.RULES

# The rules take these operators' shapes from the sample run, so the input that sets them must not vary.
_SHAPE_INPUTS = {"Expand": 1, "Reshape": 1, "Resize": 3, "Split": 1}

# Rounding can tip a near tie, and after these operators the two results then differ by a whole step.
# Those that are taken out of the set here get no such allowance.
_STEPWISE = ops_with(Trait.STEPWISE).difference(
    "And CastLike Equal GreaterOrEqual LessOrEqual Mod Not Or Where Xor".split()
)
_TIPPED = 1e-3  # the share of a tensor's values that may differ so


def translate(tail: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]) -> Program:
    """`shapes` has the NPU's outputs in order. Raises `Unwritable`, naming the node."""
    view = View(tail)
    live = list(filter(view.is_live, view.nodes))  # the rest are constants, whatever their operator
    for node in live:
        if node.op_type not in RULES or node.domain not in ("", "ai.onnx"):
            raise Unwritable(f"{label(node)} has no rule")
    random = np.random.default_rng(0)
    types = {port.name: dtype_of(port) for port in tail.graph.input}
    feeds = {
        name: random.standard_normal(shape).astype(types.get(name, "f")) for name, shape in shapes.items()
    }
    sample = {weight.name: onnx.numpy_helper.to_array(weight) for weight in tail.graph.initializer} | feeds
    inputs = inputs_of(shapes.values())
    computed = dict(zip(shapes, inputs, strict=True))
    try:
        sample |= Session(tail, written(tail.graph))(feeds)
        for node in live:
            computed |= _outputs_of(Call(node, opset_of(tail), computed, sample))
    except DoesNotRun as error:
        raise Unwritable(f"it does not run on noise: {error}") from error
    names = [output.name for output in tail.graph.output]
    outputs = {name: computed[name] if name in computed else constant(sample[name]) for name in names}
    program = Program(inputs, outputs, {value: name for name, value in reversed(computed.items())})
    stepwise = any(node.op_type in _STEPWISE for node in live)
    # Every tensor is checked, since in an output that joins boxes and scores a wrong score would be lost.
    _check(replace(program, outputs=computed), list(feeds.values()), sample, _TIPPED if stepwise else 0)
    return program


def _outputs_of(call: Call) -> dict[str, Value]:
    try:
        if (position := _SHAPE_INPUTS.get(call.node.op_type)) and call.has(position):
            call.fixed(position)
        made = RULES[call.node.op_type](call)
        values = made if isinstance(made, list) else [made]
        if any(output_names(call.node)[len(values) :]):
            raise Unwritable("only its first output can be computed")
        if any(value.size != call.result(position).size for position, value in enumerate(values)):
            raise Unwritable("this form of it is not covered")
    except Unwritable as error:
        raise Unwritable(f"{label(call.node)}: {error}") from error
    return {
        name: reshape(value, call.sample[name].shape)
        for name, value in zip(output_names(call.node), values, strict=False)
    }


def _check(program: Program, feeds: list[np.ndarray], expected: Tensors, allowed: float) -> None:
    for name, got in zip(program.outputs, compiled(program)(feeds), strict=True):
        if share_that_differs(got, expected[name]) > allowed:
            raise Unwritable(f"the translation's {quoted(name)} differs from onnxruntime's")
