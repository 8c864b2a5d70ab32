"""Gives the model's other inputs the values of `input.constants`, so that they are inputs no longer.

The words "height" and "width" stand for the image's sides. The graph measures those itself, so they stay right when a
later stage changes the size, and folding then turns them into numbers.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline import limits
from pipeline.config.schema import InputSection
from pipeline.errors import Refused, listed, nearest, quoted
from pipeline.graph.edit import Draft
from pipeline.graph.layout import settle
from pipeline.graph.ports import ImageInput, Shape, dtype_of, shape_of, shape_text
from pipeline.graph.runtime import Tensors
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Same
from pipeline.verify.samples import why_it_fails

_SIDES = ("height", "width")


@dataclass(frozen=True, eq=False)
class _Constant:
    """Both arrays have the input's shape."""

    numbers: np.ndarray  # 0 where a side stands
    sides: np.ndarray  # "h" or "w" where a side stands, and otherwise ""

    @property
    def has_sides(self) -> bool:
        return bool((self.sides != "").any())


def run(state: State) -> Step:
    if not (asked := state.config.input) or not asked.constants:
        return Step()
    outcome = apply(state.model, asked)
    assert isinstance(outcome.claim, Same)
    return Step(outcome, {"with_constants": outcome.claim.feed})


def apply(model: onnx.ModelProto, asked: InputSection) -> Outcome:
    constants = _read(model, asked.constants, asked.name)
    image = None
    if any(constant.has_sides for constant in constants.values()):
        left = _images_left(model, constants)
        image, _ = settle(model, asked.name or (left[0] if len(left) == 1 else None), asked.layout)

    draft = Draft(model)
    inputs = {value.name: value for value in draft.graph.inputs}
    for name, constant in constants.items():
        if image and constant.has_sides:
            value = _measured(draft, inputs[image.name], image, constant)
        else:
            value = draft.constant(name, constant.numbers)
        draft.replace(inputs[name], value)
        draft.graph.inputs.remove(inputs[name])
    frozen = draft.finish()
    if (reason := why_it_fails(frozen)) and not why_it_fails(model):
        raise Refused(
            f"the model does not run with these values: {reason}; give those that your own code feeds it",
            key="input.constants",
        )

    def feed(given: Tensors) -> Tensors:
        values = {name: constant.numbers.copy() for name, constant in constants.items()}
        for name, constant in constants.items():
            for side in "hw" if image else "":
                assert image
                values[name][constant.sides == side] = given[image.name].shape[image.axis(side)]
        return given | values

    return Outcome(frozen, Same(feed), (f"{listed(list(map(quoted, constants)))} made constant",))


def _images_left(model: onnx.ModelProto, constants: Mapping[str, object]) -> list[str]:
    images = (info.name for info in model.graph.input if len(shape_of(info) or ()) == 4)
    return [name for name in images if name not in constants]


def _read(model: onnx.ModelProto, given: Mapping[str, Any], image: str | None) -> dict[str, _Constant]:
    ports, left = {info.name: info for info in model.graph.input}, _images_left(model, given)
    constants = {}
    for name, value in given.items():
        key = f"input.constants.{name}"
        if name not in ports:
            others = [port for port in ports if port != image and [port] != left]
            raise Refused(f"the model has no input {quoted(name)}; {nearest(name, others)}", key=key)
        shape = shape_of(ports[name])
        if name == image or (not left and len(shape or ()) == 4):
            raise Refused(
                f"{quoted(name)} is the image, which cannot be a constant; remove this key", key=key
            )
        if not ports[name].type.tensor_type.elem_type:
            raise Refused(f"{quoted(name)} is not a tensor; export the model without this input", key=key)
        constants[name] = _constant(value, shape, dtype_of(ports[name]), key)
    return constants


def _constant(value: Any, shape: Shape | None, dtype: np.dtype, key: str) -> _Constant:
    items = np.array(value, object)
    for item in items.flat:
        if isinstance(item, list):
            raise Refused("its rows differ in length; give a rectangular list", key=key)
        if not _fits(item, dtype):
            wanted = {"b": "true or false", "f": 'finite numbers, "height" or "width"'}.get(
                dtype.kind, 'whole numbers in its range, "height" or "width"'
            )
            raise Refused(f"{item!r} does not fit the input's type, {dtype}; give {wanted}", key=key)
    lengths = _lengths(items.shape, items.shape if shape is None else shape, key)
    is_side = np.isin(items.astype(str), _SIDES)
    numbers, sides = np.where(is_side, 0, items).astype(dtype), np.where(is_side, items, "").astype("U1")
    return _Constant(np.broadcast_to(numbers, lengths).copy(), np.broadcast_to(sides, lengths))


def _fits(item: object, dtype: np.dtype) -> bool:
    if dtype.kind == "b":
        return isinstance(item, bool)
    if isinstance(item, bool) or not isinstance(item, int | float) or dtype.kind not in "fiu":
        return item in _SIDES and dtype.kind in "fiu" and dtype.itemsize > 1
    if dtype.kind == "f":
        return abs(item) <= float(np.finfo(dtype).max)
    return np.iinfo(dtype).min <= item <= np.iinfo(dtype).max and item == int(item)


def _lengths(given: tuple[int, ...], shape: Shape, key: str) -> tuple[int, ...]:
    """The value is repeated along the leading axes that it leaves out. A free one of those gets the length 1."""
    missing = len(shape) - len(given)
    if missing < 0 or any(isinstance(a, int) and a != b for a, b in zip(shape[missing:], given, strict=True)):
        raise Refused(
            f"the value has the shape {shape_text(given)}, and the input {shape_text(shape)}; "
            "give a list of the input's shape, with or without its batch axis",
            key=key,
        )
    limits.require_small_input(f"{key} ({shape_text(shape)})", shape)
    return (*(dim if isinstance(dim, int) else 1 for dim in shape[:missing]), *given)


def _measured(draft: Draft, pixels: ir.Value, image: ImageInput, constant: _Constant) -> ir.Value:
    """Builds the value from the image's shape."""
    stem, numbers, is_side = f"{image.name}_sides", constant.numbers, constant.sides != ""
    axes = draft.constant(stem, np.where(constant.sides == "h", image.axis("h"), image.axis("w")), np.int64)
    sides = draft.op("Gather", [draft.op("Shape", [pixels], stem), axes], stem)
    value = draft.op("Cast", [sides], stem, to=onnx.helper.np_dtype_to_tensor_dtype(numbers.dtype))
    if is_side.all():
        return value
    value = draft.op("Mul", [value, draft.constant(stem, is_side, numbers.dtype)], stem)
    return draft.op("Add", [value, draft.constant(stem, numbers)], stem)
