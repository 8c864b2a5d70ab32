"""Fixes, changes or frees the input's height, width and batch, with everything that depends on them."""

from collections.abc import Sequence
from functools import partial

import onnx

from pipeline import limits
from pipeline.config.schema import InputSection
from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.ports import Dim, ImageInput, axes_of, graphs, shape_of, shape_text, static
from pipeline.stages import dilated_pools
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.change import change_size
from pipeline.stages.size.checks import require_same_pictures
from pipeline.stages.size.restore import change_back
from pipeline.stages.size.second_opinion import compare_sizes
from pipeline.stages.size.walk import Readings
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Resized


def run(state: State) -> Step:
    model, image, asked = state.model, state.image, state.config.input or InputSection()
    named = _named(model, asked)
    if not image:
        return Step()
    batch = asked.batch or (None if isinstance(axes_of(model, image)["n"], int) else 1)
    if not (asked.height or asked.width or batch):
        return Step()
    sides = ((asked.height, axes_of(model, image)["h"]), (asked.width, axes_of(model, image)["w"]))
    if state.padded_for_one_size and any(new not in (None, old) for new, old in sides):
        raise Refused(
            f"{state.padded_for_one_size[0]} has dilations, a stride and auto_pad, which onnxruntime computes "
            f"wrongly, so a new size cannot be checked; {dilated_pools.WAY_OUT}",
            key="input.height" if asked.height else "input.width",
        )
    outcome = apply(model, image, height=asked.height, width=asked.width, batch=batch, named=named)
    doubts = compare_sizes(model, outcome.model, image, state.sampling, state.config.outputs)
    return Step(outcome, doubts=doubts, sampler=partial(state.sampling.of_resized, model, image))


def _named(model: onnx.ModelProto, asked: InputSection) -> Readings:
    names = (
        [node.name for graph in graphs(model.graph) for node in graph.node]
        if asked.rebuild or asked.keep
        else []
    )
    for key, listed in (("input.rebuild", asked.rebuild), ("input.keep", asked.keep)):
        for name in listed:
            if name not in names:
                raise Refused(f"no node {quoted(name)}; {nearest(name, names)}", key=key)
    if both := [name for name in asked.keep if name in asked.rebuild]:
        raise Refused(
            f"{quoted(both[0])} is in input.rebuild too; name it in one of the two", key="input.keep"
        )
    return dict.fromkeys(asked.rebuild, True) | dict.fromkeys(asked.keep, False)


def apply(
    model: onnx.ModelProto,
    image: ImageInput,
    *,
    height: int | str | None,
    width: int | str | None,
    batch: int | str | None,
    named: Readings | None = None,
) -> Outcome:
    """None keeps an axis as it is, and a string frees it under that name."""
    shape = shape_of(next(info for info in model.graph.input if info.name == image.name)) or ()
    before = {role: shape[image.axis(role)] for role in SIDES}
    asked = {"n": batch, "h": height, "w": width}
    after = {role: before[role] if asked[role] is None else asked[role] for role in SIDES}
    if after == before:
        return Outcome(model)
    new_shape = [after.get(letter, dim) for letter, dim in zip(image.layout, shape, strict=True)]
    for role in "hw":
        if isinstance(length := asked[role], int):
            limits.require_within(
                f"input.{SIDES[role]}", length, limits.INPUT_SIDE, "pixels", "choose a smaller one"
            )
    limits.require_small_input(f"input: a size of {shape_text(new_shape)}", new_shape)

    named = named or {}
    result = change_size(model, image, before, after, named)
    if after["n"] != before["n"] and (isinstance(before["n"], int) or after["n"] != 1):
        same_batch = {**after, "n": before["n"]}
        reference = (
            model if same_batch == before else change_size(model, image, before, same_batch, named).model
        )
        require_same_pictures(reference, result.model, image)
    old = {role: length for role, length in before.items() if isinstance(length, int)}
    restore = partial(change_back, model, result, image, old, after) if old == before else None
    rebuilt = [change for change in result.changes if change.before != change.after]
    summary = f"{_text(shape)} to {_text(new_shape)}" + (f", {len(rebuilt)} rebuilt" if rebuilt else "")
    known = {*result.walk.readings, *(site.node.name for site in result.walk.sites)}
    idle = tuple(
        f"input.rebuild: {quoted(name)} holds nothing that stands for a length that changes, so it stays as it is"
        for name, rebuild in named.items()
        if rebuild and name not in known
    )
    return Outcome(result.model, Resized(result.changes, restore), (summary,), idle, result.doubts)


def _text(shape: Sequence[Dim]) -> str:
    return shape_text(shape) if static(tuple(shape)) else " x ".join(str(dim or "?") for dim in shape)
