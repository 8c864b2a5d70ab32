"""Puts what a walk found into a model."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.nodes import constant_of
from pipeline.graph.ports import Dim, ImageInput
from pipeline.graph.shapes import with_shapes
from pipeline.stages.size.axes import SIDES, Axis, Part, follows, new
from pipeline.stages.size.walk import (
    OUTPUT,
    FreeForm,
    Held,
    SizeSite,
    SizeWalk,
    Slot,
    SpanningConstant,
    Unexplained,
)

# Lifts a quotient of two lengths over float32's rounding, so that the Resize does not round a cell away.
_NUDGE = 1 + 2.0**-22


def set_input(draft: Draft, image: ImageInput, lengths: Mapping[str, Dim]) -> None:
    """Sets the image's axes, and those of other inputs that went by the same name."""
    picture = next(value for value in draft.graph.inputs if value.name == image.name)
    assert picture.shape is not None
    dims: list[Dim | ir.SymbolicDim] = list(picture.shape)
    named = {}
    for role, length in lengths.items():
        was = dims[image.axis(role)]
        if isinstance(was, ir.SymbolicDim) and was.value:
            named[was.value] = length
        dims[image.axis(role)] = length
    for value in draft.graph.inputs:
        if value is not picture and value.shape is not None:
            value.shape = ir.Shape([named.get(getattr(dim, "value", ""), dim) for dim in value.shape])
    picture.shape = ir.Shape(dims)


def with_inputs(model: onnx.ModelProto, inputs: Iterable[onnx.ValueInfoProto]) -> onnx.ModelProto:
    """The quick way for a model in which nothing else changes."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    del copy.graph.input[:]
    copy.graph.input.extend(inputs)
    return with_shapes(copy)


def set_values(draft: Draft, edits: Iterable[tuple[ir.Node, Slot, Any]]) -> None:
    """A constant keeps its name if all its readers want the same new value."""
    wanted: dict[ir.Value, list[tuple[ir.Node, int, np.ndarray]]] = {}
    for node, slot, value in sorted(edits, key=lambda edit: edit[0].op_type != OUTPUT):
        if node.op_type == OUTPUT:
            _set_output(draft, next(port for port in draft.graph.outputs if port.name == node.name), value)
        elif isinstance(slot, str):
            single = slot in node.attributes and node.attributes[slot].type == ir.AttributeType.INT
            node.attributes[slot] = ir.convenience.convert_attribute(slot, value[0] if single else value)
        elif (constant := node.inputs[slot]) is not None:
            wanted.setdefault(constant, []).append((node, slot, value))
    for constant, readers in wanted.items():
        first = readers[0][2]
        if len(readers) < len(constant.uses()) or not all(
            np.array_equal(first, value) for *_, value in readers
        ):
            for node, slot, value in readers:
                node.replace_input_with(slot, draft.constant(f"{constant.name}_resized", value))
        else:
            _overwrite(draft, constant, first)


def _overwrite(draft: Draft, constant: ir.Value, value: np.ndarray) -> None:
    if constant.is_initializer():
        constant.const_value = ir.Tensor(np.array(value, order="C"), name=constant.name)
        constant.shape = constant.const_value.shape
    elif constant.is_graph_output():
        draft.replace(constant, draft.op("Identity", [draft.constant("resized", value)], "resized"))
    else:
        draft.replace(constant, draft.constant("resized", value))


def _set_output(draft: Draft, output: ir.Value, value: np.ndarray) -> None:
    """Nodes that read the output go on reading its old value."""
    readers, before = list(output.uses()), constant_of(output)
    _overwrite(draft, output, value)
    for reader, slot in readers:
        reader.replace_input_with(
            slot, output if before is None else draft.constant(f"{output.name}_read", before)
        )


class Freer:
    """Replaces baked values by forms that hold at any length of the `free` axes."""

    def __init__(self, draft: Draft, walk: SizeWalk, free: frozenset[str]) -> None:
        self.draft, self.walk, self.free = draft, walk, free

    def write(self, site: SizeSite) -> str:
        """Gives a few words on what took the value's place."""
        node, form = site.node, site.freed
        if form is FreeForm.SAME_UPPER:
            node.attributes.pop("pads", None)
            node.attributes["auto_pad"] = ir.AttrString("auto_pad", "SAME_UPPER")
            return "auto_pad SAME_UPPER"
        if form is FreeForm.GLOBAL_POOL:
            node.op_type = f"Global{node.op_type.removeprefix('Global')}"
            node.attributes.clear()
            return node.op_type
        if isinstance(form, SpanningConstant):
            return self._spread(site, form)
        if form is None or isinstance(form, FreeForm):
            raise self._baked(site)
        entries = [entry if isinstance(entry, int) or self._is_free(entry) else new(entry) for entry in form]
        if node.op_type == "Reshape":
            entries = self._for_reshape(node, entries)
        if all(isinstance(entry, int) for entry in entries):
            numbers = entries if isinstance(site.slot, str) else np.array(entries, site.after.dtype)
            set_values(self.draft, [(node, site.slot, numbers)])
            return str(entries)
        if isinstance(site.slot, str):
            raise self._baked(site)
        value = self._vector(site, entries)
        node.replace_input_with(site.slot, self._scales(site, value) if site.what is Held.SCALES else value)
        return "computed from the shape"

    def _baked(self, site: SizeSite) -> Unexplained:
        sides = " and ".join(name for role, name in SIDES.items() if role in site.follows & self.free)
        return Unexplained(site.node, f"has its {site.what} ({site.rule}) made for one {sides}")

    def _is_free(self, axis: Axis) -> bool:
        return bool(follows(axis) & self.free)

    def _for_reshape(self, node: ir.Node, entries: list[int | Axis]) -> list[int | Axis]:
        """With 0 for each axis that stays where it was, and -1 for one more."""
        node.attributes.pop("allowzero", None)
        for index, axis in enumerate(self.walk.shape(node)[: len(entries)]):
            if entries[index] == axis:
                entries[index] = 0
        rest = [index for index, entry in enumerate(entries) if not isinstance(entry, int)]
        if rest:
            entries[rest[-1]] = -1
        return entries

    def _spread(self, site: SizeSite, span: SpanningConstant) -> str:
        kept = site.after[tuple(slice(1 if self._is_free(axis) else None) for axis in span.shape)]
        if site.node.op_type == OUTPUT or not (site.after == kept).all():
            raise self._baked(site)
        value = self.draft.constant(f"{site.node.name}_constant", kept)
        if not span.broadcast:
            lengths = self._vector(site, [axis if self._is_free(axis) else 1 for axis in span.shape])
            value = self.draft.op("Expand", [value, lengths], f"{site.node.name}_spread")
        site.node.replace_input_with(span.slot, value)
        return f"shape {list(kept.shape)}, repeated as needed"

    def _vector(self, site: SizeSite, entries: Sequence[int | Axis]) -> ir.Value:
        lengths = [
            self._number(entry) if isinstance(entry, int) else self._length(site, entry) for entry in entries
        ]
        return self.draft.op("Concat", lengths, f"{site.node.name}_lengths", axis=0)

    def _number(self, number: int) -> ir.Value:
        return self.draft.constant("length", [number], np.int64)

    def _chain(self, op: str, values: list[ir.Value]) -> ir.Value:
        return reduce(lambda left, right: self.draft.op(op, [left, right], "length"), values)

    def _length(self, site: SizeSite, axis: Axis) -> ir.Value:
        return self._chain("Mul", [self._part(site, part) for part in axis])

    def _part(self, site: SizeSite, part: Part) -> ir.Value:
        if not part.follows & self.free:
            return self._number(part.new)
        if part.levels:
            return self._chain("Add", [self._length(site, level) for level in part.levels])
        if part.source is None:
            raise self._baked(site)
        shape = self.draft.op("Shape", [part.source.tensor], "shape")
        length = self.draft.op("Gather", [shape, self._number(part.source.axis)], "length", axis=0)
        for op, factor in (("Mul", part.source.ratio.numerator), ("Div", part.source.ratio.denominator)):
            length = length if factor == 1 else self._chain(op, [length, self._number(factor)])
        return length

    def _scales(self, site: SizeSite, target: ir.Value) -> ir.Value:
        given = self.draft.op("Shape", [site.node.inputs[0]], "shape")
        floats = [
            self.draft.op("Cast", [value], "length", to=ir.DataType.FLOAT.value) for value in (target, given)
        ]
        nudge = np.where(np.equal(site.before, 1), 1, _NUDGE)
        return self._chain(
            "Mul", [self._chain("Div", floats), self.draft.constant("nudge", nudge, np.float32)]
        )
