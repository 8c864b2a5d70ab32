"""What a change of size is tested with: the way back to the old size, and the old batch."""

from contextlib import suppress

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.edit import Draft
from pipeline.graph.ports import ImageInput
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.stages.size.axes import SIDES
from pipeline.stages.size.change import InputDims, SizeChange
from pipeline.stages.size.plan import InputLengths, Planner
from pipeline.stages.size.walk import OUTPUT, SizeSite, Slot, Stop
from pipeline.stages.size.write import set_input, set_values, with_inputs
from pipeline.verify.claims import FLOAT32
from pipeline.verify.samples import lengths_for, noise

_WAY_OUT = "keep the batch, or export the model again with the new one"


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


def require_same_pictures(old: onnx.ModelProto, new: onnx.ModelProto, image: ImageInput) -> None:
    """Compares two models that differ in their batch alone, picture by picture.

    A batch of 1 leaves no trace in the constants that count pictures, so no rule can find them all. But a new
    batch, unlike a new size, is the same function.
    """
    others = noise(old, lengths_for(old), 0)
    count = len(others[image.name])
    lengths = lengths_for(new, batches=(count + 1,))
    pictures = noise(new, lengths, 0)[image.name]
    repeated = {name: np.resize(value, lengths[name]) for name, value in others.items()}
    pictures[2:] = pictures[-1]  # two unlike pictures show as much as many
    try:
        got, session = Session(new)(repeated | {image.name: pictures}), Session(old)
        singles = [
            session(others | {image.name: np.stack([picture] * count)})
            for picture in pictures[[0, 1 % len(pictures), -1]]
        ]
    except DoesNotRun as reason:
        raise Refused(
            f"input.batch: the model does not run with another batch ({reason}); {_WAY_OUT}"
        ) from None
    each = [singles[min(index, 2)] for index in range(len(pictures))]
    for name, value in got.items():
        first = singles[0][name]
        if not isinstance(value, np.ndarray) or value.size * count != first.size * len(pictures):
            continue  # it does not hold one result a picture
        if len({single[name].shape for single in singles}) > 1:
            continue  # its length depends on the pictures' content
        # Sorted, since the batch may lie along any axis, or inside one.
        wanted = np.sort(np.concatenate([single[name].ravel() for single in each]).astype(np.float32))
        tolerance = FLOAT32 * np.abs(wanted[::count]).max(initial=0)
        if not np.allclose(np.sort(value.ravel()), wanted[::count], 0, tolerance, equal_nan=True):
            raise Refused(
                f"input.batch: with another batch, the output {quoted(name)} is not that of each picture "
                f"alone, so the graph counts on a batch of {count}; {_WAY_OUT}"
            )
