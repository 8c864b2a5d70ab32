"""The round trip: the new model, changed back to the old size."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from pipeline.errors import CheckFailed
from pipeline.graph.edit import Draft
from pipeline.graph.ports import ImageInput
from pipeline.stages.size import grids
from pipeline.stages.size.axes import SIDES, Axis, Part, leaves
from pipeline.stages.size.change import InputDims, SizeChange
from pipeline.stages.size.formulas import FORMULAS
from pipeline.stages.size.plan import InputLengths, Planner
from pipeline.stages.size.walk import OUTPUT, SizeSite, SizeWalk, Slot, SpanningConstant, Stop
from pipeline.stages.size.write import set_input, set_values, with_inputs

Place = tuple[str | None, Slot]


def change_back(
    original: onnx.ModelProto, result: SizeChange, image: ImageInput, old: InputLengths, after: InputDims
) -> tuple[onnx.ModelProto, int]:
    """The new model at the old size, and how many values had to be copied from the original for that.

    The new model may hide what the old one showed: at an even size SAME padding looks like none, and on a map
    of one cell a grid has no step. Only such values are copied, and never a grid that shows its formula.
    """
    new = {role: length if isinstance(length, int) else old[role] for role, length in after.items()}
    edits = _by_place(result.edits)
    if new == old or not edits:  # it must hold as it is
        return with_inputs(result.model, original.graph.input), 0
    draft = Draft(result.model)
    set_input(draft, image, old)
    moving = frozenset(role for role in SIDES if after[role] != old[role])
    found: dict[Place, SizeSite] = {}
    with suppress(Stop):  # a coincidence at the new size may stop the walk; the grids are read without it
        sites = Planner(draft.model, image, moving, result.walk.named).walk(new, old).sites
        found = _by_place([site for site in sites if site.changed])
    if result.readable and _rules(found) == _rules(edits):
        values = {place: site.after for place, site in found.items()}
    else:
        values = {
            place: found[place].after
            for place, site in edits.items()
            if place in found and np.array_equal(found[place].after, site.before)
        } | _grids_back(result.walk)
    nodes = {node.name: node for node in draft.graph.all_nodes()}
    back = []
    for (name, slot), site in edits.items():
        value = values.get((name, slot), site.before)
        if site.node.op_type == OUTPUT:
            back.append((site.node, slot, value))
        elif name in nodes and not (
            isinstance(slot, str) and any(isinstance(after[r], str) for r in site.follows)
        ):
            back.append((nodes[name], slot, value))
    set_values(draft, back)
    return draft.finish(), len(edits.keys() - values.keys())


def _by_place(sites: list[SizeSite]) -> dict[Place, SizeSite]:
    return {(site.node.name, site.slot): site for site in sites}


def _rules(sites: dict[Place, SizeSite]) -> dict[Place, str]:
    return {place: site.rule for place, site in sites.items()}


def _grids_back(walk: SizeWalk) -> dict[Place, Any]:
    """Reads each new grid by the formulas that made it, and works out its old values from that alone."""
    values = {}
    for site in walk.sites:
        if not isinstance(span := site.freed, SpanningConstant) or not site.changed or _is_hidden(site, span):
            continue
        back = SizeWalk({role: _turned(part) for role, part in walk.sides.items()})
        back.named = (
            {site.node.name or "": False} if "a grid" not in site.rule and "ramp" not in site.rule else {}
        )
        back.spans.append(replace(span, values=site.after, shape=tuple(map(_turned_axis, span.shape))))
        try:
            grids.rebuild(back, [formula for formula in FORMULAS if formula.name in site.rule.split(" and ")])
        except Stop as stop:
            raise CheckFailed(f"what was rebuilt as {site.rule} does not read as that: {stop}") from None
        values[site.node.name, site.slot] = back.sites[0].after
    return values


def _is_hidden(site: SizeSite, span: SpanningConstant) -> bool:
    """A side of up to three cells does not show its formula, and box sizes may have been cut off."""
    parts = [part for axis in span.shape for part in leaves(axis)]
    small = any(part.new < part.old and part.new <= (3 if "middle" in site.rule else 1) for part in parts)
    return small or grids.BOX_SIZES in site.rule


def _turned(part: Part) -> Part:
    return replace(part, old=part.new, new=part.old, levels=tuple(map(_turned_axis, part.levels)))


def _turned_axis(axis: Axis) -> Axis:
    return tuple(map(_turned, axis))
