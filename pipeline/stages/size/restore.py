"""Changes a resized model back, which is how a change of size is tested."""

from contextlib import suppress

import onnx

from pipeline.graph.edit import Draft
from pipeline.graph.ports import ImageInput
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.change import InputDims, SizeChange
from pipeline.stages.size.plan import InputLengths, Planner
from pipeline.stages.size.walk import OUTPUT, SizeSite, Slot, Stop
from pipeline.stages.size.write import set_input, set_values, with_inputs


def change_back(
    original: onnx.ModelProto, result: SizeChange, image: ImageInput, old: InputLengths, after: InputDims
) -> onnx.ModelProto:
    """The new model at the old size, by the same rules.

    The new model may hide what the old one showed: at an even size SAME padding looks like none, and on a map
    of one cell a grid has no step. Where it reads otherwise, the first reading is worked out for the old size.
    """
    new = {role: length if isinstance(length, int) else old[role] for role, length in after.items()}
    if new == old or not result.edits:  # it must hold as it is
        return with_inputs(result.model, original.graph.input)
    draft = Draft(result.model)
    set_input(draft, image, old)
    moving = frozenset(role for role in SIDES if after[role] != old[role])
    edits = _by_place(result.edits)
    found: dict[tuple[str | None, Slot], SizeSite] = {}
    if result.readable:
        with suppress(Stop):
            sites = Planner(draft.model, image, moving).walk(new, old).sites
            found = _by_place([site for site in sites if site.changed])
    if {place: site.rule for place, site in found.items()} != {
        place: site.rule for place, site in edits.items()
    }:
        found = _by_place(Planner(Draft(original).model, image, moving).walk(old, old, lenient=True).sites)
    nodes = {node.name: node for node in draft.graph.all_nodes()}
    back = []
    for (name, slot), site in edits.items():
        value = found[name, slot].after if (name, slot) in found else site.before
        if site.node.op_type == OUTPUT:
            back.append((site.node, slot, value))
        elif name in nodes and not (
            isinstance(slot, str) and any(isinstance(after[r], str) for r in site.follows)
        ):
            back.append((nodes[name], slot, value))
    set_values(draft, back)
    return draft.finish()


def _by_place(sites: list[SizeSite]) -> dict[tuple[str | None, Slot], SizeSite]:
    return {(site.node.name, site.slot): site for site in sites}
