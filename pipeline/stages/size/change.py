"""A model at another size, with the list of what that took."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import Refused
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import label
from pipeline.graph.ports import Dim, ImageInput, shape_text
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.plan import InputLengths, Planner
from pipeline.stages.size.walk import FreeForm, Readings, SizeDoesNotFit, SizeSite, SizeWalk, Stop
from pipeline.stages.size.write import Freer, set_input, set_values, with_inputs
from pipeline.verify.claims import Change

InputDims = Mapping[str, Dim]  # by role: a length, or the name of a free axis, or None for a nameless one

# A free axis is tried at a multiple of its length, which shows what does not follow it.
_TRIAL = {"n": 5, "h": 2, "w": 3}
_NOMINAL = 256  # stands in for a side that is free before and after


@dataclass(frozen=True)
class SizeChange:
    model: onnx.ModelProto
    changes: tuple[Change, ...]
    doubts: tuple[str, ...]
    walk: SizeWalk
    readable: bool  # whether the new model can be expected to show what the old one did

    @property
    def edits(self) -> list[SizeSite]:
        return [site for site in self.walk.sites if site.changed]


def change_size(
    model: onnx.ModelProto, image: ImageInput, before: InputDims, after: InputDims, named: Readings
) -> SizeChange:
    draft = Draft(model)
    was_free, free = (frozenset(r for r in SIDES if not isinstance(size[r], int)) for size in (before, after))
    planner = Planner(
        draft.model, image, was_free | free | {r for r in SIDES if before[r] != after[r]}, named
    )
    old = {role: _number(before[role]) or _number(after[role]) or _NOMINAL for role in SIDES}
    old["n"] = _number(before["n"]) or 1
    new = {role: _number(after[role]) or _TRIAL[role] * old[role] for role in SIDES}
    try:
        if was_free - {"n"}:
            walk = _from_free_sides(planner, old, new, was_free - {"n"})
        elif planner.moving == was_free:  # only a free batch is fixed or renamed
            walk = SizeWalk({}) if new == old else planner.walk(old, new, lenient=True)
        else:
            walk = planner.walk(old, new) if free - {"n"} else _to_fixed_sides(planner, old, new)
        _require_kept(walk)
        changes = _write(draft, walk, free)
    except Stop as stop:
        raise _refusal(stop, before, after) from None
    set_input(draft, image, {role: after[role] for role in SIDES if after[role] != before[role]})
    shrunk = any(part.new == 1 < part.old for parts in walk.maps.values() for part in parts)
    if any(change.before != change.after for change in changes):
        model = draft.finish()
    else:
        model = with_inputs(model, map(ir.serde.serialize_value, draft.graph.inputs))
    return SizeChange(model, changes, tuple(dict.fromkeys(walk.doubts)), walk, not (walk.doubts or shrunk))


def _require_kept(walk: SizeWalk) -> None:
    for site in walk.sites:
        name = site.node.name or ""
        if site.changed and walk.named.get(name) is False and name not in walk.readings:
            raise Refused(
                f"{label(site.node)} has no second reading: its {site.what} must follow the new size "
                f"({site.rule}); take it off the list",
                key="input.keep",
            )


def _number(dim: Dim) -> int | None:
    return dim if isinstance(dim, int) else None


def _to_fixed_sides(planner: Planner, old: InputLengths, new: InputLengths) -> SizeWalk:
    try:
        return planner.walk(old, new)
    except SizeDoesNotFit as stop:
        raise _with_nearest(planner, stop, old, new) from None


def _from_free_sides(
    planner: Planner, old: InputLengths, new: InputLengths, sides: frozenset[str]
) -> SizeWalk:
    """A model that declares free sides may hold at any size, or have been noted down at one after all."""
    trial = {role: length * (_TRIAL[role] if role in sides else 1) for role, length in old.items()}
    try:
        walk = planner.walk(old, trial, traced=False, lenient=True)
        baked_in = [f"{label(site.node)} has a baked {site.what}" for site in walk.sites if site.changed]
        finding = next(iter(baked_in + walk.passed_over), "")
    except Stop as stop:
        finding = str(stop)
    if any(old[role] != new[role] for role in "hw" if role not in sides) and not finding:
        return _to_fixed_sides(planner, old, new)
    if not finding:
        return walk if new == trial else planner.walk(old, new, traced=False, lenient=True)
    if baked := planner.baked_size(old, sides):
        walk = _to_fixed_sides(planner, baked, new)
        if baked != old:
            walk.doubts.append(
                f"the input is declared free, but the graph was made for {baked['h']}x{baked['w']}"
            )
        return walk
    try:
        walk = replace(planner, moving=planner.moving - sides).walk(old, new, traced=False, lenient=True)
    except SizeDoesNotFit as stop:
        raise _with_nearest(planner, stop, None, new) from None
    walk.doubts.append(f"the input is declared free, but {finding}; check that it was made for this size")
    return walk


def _with_nearest(
    planner: Planner, stop: SizeDoesNotFit, old: InputLengths | None, new: InputLengths
) -> Exception:
    found = {role: planner.nearest(old, new, role) for role in "hw" if role in planner.moving}
    if wrong := {role: lengths for role, lengths in found.items() if lengths}:
        keys = " and ".join(f"input.{SIDES[role]}" for role in wrong)
        ways = ", and ".join(
            f"{SIDES[role]} {' or '.join(map(str, lengths))}" for role, lengths in wrong.items()
        )
        return Refused(
            f"at {new['h']}x{new['w']}, {stop}; the nearest that work: {ways}{_guess(stop)}", key=keys
        )
    return stop


def _refusal(stop: Stop, before: InputDims, after: InputDims) -> Refused:
    roles = [role for role in SIDES if before[role] != after[role]]
    keys = " and ".join(f"input.{SIDES[role]}" for role in roles)
    if any(isinstance(after[role], str) for role in roles):
        way_out = "give a number, or export the model again with that axis dynamic"
    elif roles == ["n"]:
        way_out = "keep the batch, or export the model again with the new one"
    else:
        way_out = (
            "export the model again at the new size, or keep its size and set camera.height and camera.width"
        )
    return Refused(f"{keys}: {stop}; {way_out}{_guess(stop)}")


def _guess(stop: Stop) -> str:
    return f". A guess on the way may be the cause: {stop.guesses[-1]}" if stop.guesses else ""


def _write(draft: Draft, walk: SizeWalk, free: frozenset[str]) -> tuple[Change, ...]:
    freer = Freer(draft, walk, free)
    changes, edits = [], []
    for site, name in [(site, label(site.node)) for site in walk.sites]:
        before, after = _text(site.before), _text(site.after)
        if site.follows & free and site.freed is not FreeForm.AS_IT_IS:
            after = freer.write(site)
        elif site.changed:
            edits.append((site.node, site.slot, site.after))
            after = f"{after}, other values" if after == before else after
        changes.append(Change(name, str(site.what), site.rule, before, after))
    set_values(draft, edits)
    return tuple(changes)


def _text(value: object) -> str:
    array = np.asarray(value)
    if array.size > 8 or array.ndim > 1:
        return f"shape {shape_text(array.shape)}"
    entries = (f"{entry:g}" if isinstance(entry, float) else str(entry) for entry in array.ravel().tolist())
    return f"[{', '.join(entries)}]"
