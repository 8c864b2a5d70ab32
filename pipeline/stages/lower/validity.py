"""The safety net: whatever the rules missed, a node passes only if opset 11 defines it as it stands."""

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.stages.lower.rule import NoForm
from pipeline.targets.boards import OPSET

_Parameter = onnx.defs.OpSchema.FormalParameter
_Option = onnx.defs.OpSchema.FormalParameterOption


def require_valid(node: ir.Node) -> None:
    if node.domain:
        way_out = "export the model with standard operators only, or name the node's input in outputs.cut"
        raise NoForm(
            f"is of the domain {quoted(node.domain)}, not a standard operator", way_out, "documented"
        )
    if (
        not onnx.defs.has(node.op_type, OPSET)
        or (schema := onnx.defs.get_schema(node.op_type, OPSET)).deprecated
    ):
        raise NoForm("has no equal form in opset 11")
    for name, given in node.attributes.items():
        if name == "training_mode":
            raise NoForm("is in training mode", "export the model in evaluation mode")
        if name not in schema.attributes or schema.attributes[name].type != getattr(
            schema.AttrType, given.type.name
        ):
            raise NoForm(f"has the attribute {quoted(name)}, which opset 11 does not define so")
    for name, defined in schema.attributes.items():
        if defined.required and name not in node.attributes:
            raise NoForm(f"lacks the attribute {quoted(name)}, which opset 11 needs")
    bound: dict[str, ir.DataType] = {}
    _require_fit("input", node.inputs, schema.inputs, bound)
    _require_fit("output", node.outputs, schema.outputs, bound)


def _require_fit(
    side: str, values: Sequence[ir.Value | None], formal: Sequence[_Parameter], bound: dict[str, ir.DataType]
) -> None:
    """`bound` holds the type that each of the schema's type variables has taken so far."""
    if len(values) > len(formal) and not (formal and formal[-1].option == _Option.Variadic):
        raise NoForm(f"has {len(values)} {side}s, where opset 11 allows {len(formal)}")
    for index in range(max(len(values), len(formal))):
        parameter = formal[min(index, len(formal) - 1)]
        value = values[index] if index < len(values) else None
        if value is None or not value.name:
            if parameter.option != _Option.Optional:
                raise NoForm(f"lacks the {side} {quoted(parameter.name)}, which opset 11 needs")
        elif isinstance(value.type, ir.TensorType) and (kind := value.type.dtype) != ir.DataType.UNDEFINED:
            agrees = not parameter.is_homogeneous or bound.setdefault(parameter.type_str, kind) == kind
            if f"tensor({kind.name.lower()})" not in parameter.types or not agrees:
                what = f"{side} {quoted(parameter.name)}"
                raise NoForm(
                    f"has an {what} of type {kind.name.lower()}, which opset 11 does not allow there"
                )
