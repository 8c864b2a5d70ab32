"""What a rule is, and what it works with: one node, and the means to build opset-11 nodes in its place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, constant_of, input_of
from pipeline.graph.windows import Sweep, sweeps
from pipeline.targets.acuity import OPSET

# "observed": seen by running acuitylite 6.57.1, 6.6.0 or onnx 1.6.0.
# "read": in the rule file of Khadas's importer, which was not run. "documented": in any other source.
Evidence = Literal["observed", "read", "documented"]
# What a new node may read: a tensor, nothing, or a constant. Python floats become float32, integers int64.
Operand = ir.Value | np.ndarray | np.generic | float | Sequence[float] | None
# The values that take the place of a node's outputs; None where the rule does not apply.
Replacement = ir.Value | Sequence[ir.Value] | None

LONGEST_MATRIX = 8192  # of an axis that gets a matrix with a row and a column for each position
FOLDS = "folds"  # marks, in its `meta`, a tensor that becomes a constant before lowering
CUT = "name its input in outputs.cut, so that it runs on the CPU in tail.onnx, or export the model without it"


class NoForm(Exception):
    """No equal form exists. The message completes a sentence whose subject is the node."""

    def __init__(self, finding: str, way_out: str = CUT, evidence: Evidence = "observed") -> None:
        super().__init__(finding)
        self.way_out, self.evidence = way_out, evidence


class NotFixed(NoForm):
    """A size or setting is not known, though it may be once the input's size is fixed and constants fold."""


def computed_inputs(node: ir.Node) -> list[ir.Value]:
    return [value for value in node.inputs if value is not None and constant_of(value) is None]


class Site:
    """A node that is written in `opset`. The nodes that a rule makes go in front of it."""

    def __init__(self, draft: Draft, node: ir.Node, opset: int, stem: str) -> None:
        self.draft, self.node, self.opset, self.stem = draft, node, opset, stem
        self.made: list[ir.Node] = []

    @property
    def x(self) -> ir.Value:
        return self.required(0)

    def at(self, node: ir.Node) -> "Site":
        """A neighbour, to read its inputs and attributes."""
        return Site(self.draft, node, self.opset, self.stem)

    def input(self, index: int) -> ir.Value | None:
        return input_of(self.node, index)

    def required(self, index: int) -> ir.Value:
        if (value := self.input(index)) is None:
            raise NoForm(f"lacks its input number {index + 1}", "export the model again")
        return value

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def constant(self, index: int) -> np.ndarray | None:
        """None where the input is computed or left out."""
        return constant_of(self.input(index))

    def setting(self, index: int, what: str) -> np.ndarray | None:
        """An input that has to be a constant; None where it is left out or empty."""
        if (value := self.input(index)) is None:
            return None
        if (constant := constant_of(value)) is None:
            if value.meta.get(FOLDS):
                raise NotFixed(f"computes its {what} from sizes or constants, which a run folds first")
            raise NoForm(f"computes its {what} while the model runs")
        return constant if constant.size else None

    def fixed(self, index: int, what: str) -> np.ndarray:
        if (constant := self.setting(index, what)) is None:
            raise NoForm(f"lacks its {what}", "export the model again")
        return constant

    def scalar(self, number: float) -> np.ndarray:
        """A number in the type of the first input."""
        return np.array(number, self.x.dtype.numpy() if self.x.dtype else np.float32)

    def shape(self, value: ir.Value | None = None) -> tuple[int, ...]:
        """The lengths of a tensor; of the first input unless one is given."""
        shape = (value or self.x).shape
        if shape is None or not shape.is_static() or min(shape.numpy(), default=0) < 0:
            raise NotFixed("works on a tensor whose size is not fixed")
        return shape.numpy()

    def rank(self, value: ir.Value | None = None) -> int:
        if (shape := (value or self.x).shape) is None:
            raise NotFixed("works on a tensor whose rank is not known")
        return shape.rank()

    def kernel(self) -> Sequence[int]:
        return self.attribute("kernel_shape") or self.shape(self.required(1))[2:]

    def sweeps(self) -> list[Sweep]:
        return sweeps(self.node, self.shape()[2:], self.kernel())

    def nodes(self, op: str, inputs: Sequence[Operand], outputs: int, **attributes: Any) -> list[ir.Value]:
        """Makes a node, less its attributes that are None, and gives its outputs."""
        values = [self._value(operand) for operand in inputs]
        while values and values[-1] is None:
            values.pop()
        given = {name: value for name, value in attributes.items() if value is not None}
        node = ir.node(op, values, given, num_outputs=outputs)
        for output in node.outputs:
            output.name = self.draft.fresh(f"{self.stem}_{op.lower()}")
        node.name = node.outputs[0].name
        self.node.prepend(node)
        self.made.append(node)
        infer(node, OPSET)
        return list(node.outputs)

    def op(self, op: str, *inputs: Operand, **attributes: Any) -> ir.Value:
        return self.nodes(op, inputs, 1, **attributes)[0]

    def again(self, *inputs: Operand, **changes: Any) -> list[ir.Value]:
        """The same operator on these inputs, with some attributes changed, or removed by None."""
        attributes = {**self.node.attributes, **changes}
        return self.nodes(self.node.op_type, inputs, len(self.node.outputs), **attributes)

    def reshape(self, value: ir.Value, shape: Sequence[int]) -> ir.Value:
        return self.op("Reshape", value, np.array(shape, np.int64))

    def swap(self, value: ir.Value, first: int, second: int) -> ir.Value:
        """Exchanges two axes."""
        order = list(range(self.rank(value)))
        order[first], order[second] = order[second], order[first]
        return value if order == sorted(order) else self.op("Transpose", value, perm=order)

    def slice(self, value: ir.Value, axis: int, start: int, end: int) -> ir.Value:
        return self.op("Slice", value, [start], [end], [axis], [1])

    def _value(self, operand: Operand) -> ir.Value | None:
        if operand is None or isinstance(operand, ir.Value):
            return operand
        array = np.asarray(operand)
        if array.dtype == object:
            raise NoForm("lacks an attribute", "export the model again")
        if array.dtype == np.float64 and not isinstance(operand, np.ndarray | np.generic):
            array = array.astype(np.float32)
        return self.draft.constant(f"{self.stem}_constant", array)


def infer(node: ir.Node, opset: int) -> None:
    """Gives a node's outputs the types and shapes that follow from its inputs', where they do."""
    inputs = {value.name: value for value in node.inputs if value is not None and value.name}
    if any(value.type is None for value in inputs.values()):
        return
    types = {name: ir.serde.serialize_value(value).type for name, value in inputs.items()}
    data = {
        name: ir.serde.serialize_tensor(tensor)
        for name, value in inputs.items()
        if value.shape is not None and value.shape.rank() < 2 and (tensor := value.const_value) is not None
    }
    try:
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        found = onnx.shape_inference.infer_node_outputs(schema, ir.serde.serialize_node(node), types, data)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
        return  # the node is compared with its schema later, with a better message
    for output in node.outputs:
        if output.name in found:
            output.type = ir.serde.deserialize_type_proto_for_type(found[output.name])
            output.shape = ir.serde.deserialize_type_proto_for_shape(found[output.name])


@dataclass(frozen=True)
class Rule:
    """Rewrites nodes of the operators in `ops` that are written in one of `opsets`."""

    ops: str  # separated by spaces
    rewrite: Callable[[Site], Replacement]
    does: str
    why: str
    evidence: Evidence = "observed"
    opsets: range = range(OPSET, OPSET + 1)

    @property
    def name(self) -> str:
        return self.rewrite.__name__.strip("_").replace("_", "-")


def newer(since: int, ops: str, rewrite: Callable[[Site], Replacement], does: str) -> Rule:
    """A rule for a form that came with a later opset."""
    return Rule(
        ops, rewrite, does, f"onnx 1.6.0 predates this form of opset {since}", opsets=range(since, 1000)
    )
