"""The user's own edits of constants and attributes, applied together, since they may be valid only together."""

from collections.abc import Sequence

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.config.schema import EditSection
from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, constant_of, label
from pipeline.graph.ports import opset_of, shape_text
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Edited, Outcome

_Kind = ir.AttributeType
_ITEM_TYPES: dict[ir.AttributeType, tuple[type, ...]] = {
    _Kind.INT: (int,),
    _Kind.FLOAT: (float, int),
    _Kind.STRING: (str,),
}
_LISTS = {_Kind.INTS: _Kind.INT, _Kind.FLOATS: _Kind.FLOAT, _Kind.STRINGS: _Kind.STRING}


def run(state: State) -> Step:
    return Step(apply(state.model, state.config.edit) if state.config.edit else None)


def _new_value(section: EditSection, key: str) -> np.ndarray:
    if section.file is None:
        try:
            return np.array(section.value)
        except ValueError:
            raise Refused(f"{key}.value: its rows differ in length; give a rectangular list") from None
    try:
        # Mapped first, so that a false header allocates nothing.
        return np.array(np.lib.format.open_memmap(section.file, mode="r"))
    except (OSError, ValueError) as error:
        raise Refused(
            f"{key}.file: {quoted(section.file)} cannot be read ({error}); give a .npy file from numpy.save"
        ) from None


def apply(model: onnx.ModelProto, edits: Sequence[EditSection]) -> Outcome:
    draft = Draft(model)
    nodes = {str(node.name): node for node in draft.graph.all_nodes()}
    constants = {name: node.outputs[0] for name, node in nodes.items() if node.op_type == "Constant"}
    constants |= {str(value.name): value for value in list(constants.values())}
    for graph in draft.model.graphs():
        constants |= graph.initializers
    notes, edited = [], dict[object, str]()
    for number, edit in enumerate(edits, 1):
        key = f"edit[{number}]"
        target: object
        if edit.constant is not None:
            if edit.constant not in constants:
                raise Refused(
                    f"{key}.constant: no constant {quoted(edit.constant)}; {nearest(edit.constant, constants)}"
                )
            target = constants[edit.constant]
            notes.append(_set_constant(constants[edit.constant], edit, key))
        else:
            if edit.node not in nodes:
                raise Refused(f"{key}.node: no node {quoted(edit.node)}; {nearest(str(edit.node), nodes)}")
            target = (edit.node, edit.attribute)
            notes.append(_set_attribute(nodes[edit.node], edit, key, opset_of(model)))
        if edited.setdefault(target, key) != key:
            raise Refused(f"{key}: {edited[target]} sets the same thing; keep one of them")
    return Outcome(draft.finish(), Edited(), (f"{len(edits)} applied together", *notes))


def _set_constant(constant: ir.Value, edit: EditSection, key: str) -> str:
    old = constant_of(constant)
    if old is None:
        raise Refused(
            f"{key}.constant: {quoted(edit.constant)} is sparse; export the model with dense weights"
        )
    new = _as_type(_new_value(edit, key), np.dtype(edit.dtype or old.dtype), key)
    tensor = ir.Tensor(new, name=constant.name)
    if node := constant.producer():
        node.attributes.clear()
        node.attributes.add(ir.AttrTensor("value", tensor))
    else:
        constant.const_value = tensor
    constant.shape, constant.type = tensor.shape, ir.TensorType(tensor.dtype)
    shared = f", for all {readers} nodes that read it" if (readers := len(constant.consumers())) > 1 else ""
    return f"{quoted(edit.constant)}: {_brief(old)} -> {_brief(new)}{shared}"


def _as_type(value: np.ndarray, dtype: np.dtype, key: str) -> np.ndarray:
    if value.dtype.kind not in "biuf":
        raise Refused(f"{key}.value: give a number, or lists of numbers with rows of one length")
    with np.errstate(all="ignore"):
        cast = value.astype(dtype, order="C")
    kept = np.isfinite(cast) == np.isfinite(value) if dtype.kind == "f" else cast == value
    if not kept.all():
        raise Refused(
            f"{key}.value: {value[~kept].flat[0]} does not fit the constant's type, {dtype}; "
            f"correct it, or set {key}.dtype"
        )
    return cast


def _brief(value: np.ndarray) -> str:
    return str(value.tolist()) if value.size <= 8 else f"{value.dtype} {shape_text(value.shape)}"


def _set_attribute(node: ir.Node, edit: EditSection, key: str, opset: int) -> str:
    kinds = {name: present.type for name, present in node.attributes.items()}
    if onnx.defs.has(node.op_type, opset, node.domain):
        schema = onnx.defs.get_schema(node.op_type, opset, node.domain)
        for name, known in schema.attributes.items():
            kinds[name] = _Kind(int(known.type))  # type: ignore[call-overload]  # onnx's stub lacks __int__
    if edit.attribute not in kinds:
        raise Refused(
            f"{key}.attribute: {label(node)} has no attribute {quoted(edit.attribute)} in opset {opset}; "
            f"{nearest(str(edit.attribute), kinds)}. What a node takes as an input is edited with `constant`"
        )
    kind, value, old = kinds[edit.attribute], edit.value, attribute(node, edit.attribute)
    if kind == _Kind.TENSOR and old is not None:
        value = ir.Tensor(_as_type(np.array(value), old.dtype.numpy(), key))
        old = _brief(old.numpy())
    else:
        items = value if isinstance(value, list) else [value]
        types = _ITEM_TYPES.get(_LISTS.get(kind, kind), ())
        if isinstance(value, list) != (kind in _LISTS) or not all(isinstance(item, types) for item in items):
            raise Refused(
                f"{key}.value: {edit.attribute} of {label(node)} takes {kind.name.lower()}, not {value!r}"
            )
        items = [types[0](item) for item in items]
        value = items if kind in _LISTS else items[0]
    node.attributes.add(ir.Attr(edit.attribute, kind, value))
    before = "unset" if old is None else list(old) if isinstance(old, tuple) else old
    return f"{label(node)} {edit.attribute}: {before} -> {edit.value}"
