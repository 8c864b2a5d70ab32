"""`prep board dims`: a listing of tensors, compared with the model that it should be of."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import onnx

from pipeline.board import adla
from pipeline.board.chip import wrong_chip
from pipeline.board.names import Spellings, converted_layer_names, layer_names, pair, pair_by_layer
from pipeline.board.readers import ListedTensor, Listing
from pipeline.board.readers.listing import Direction, FileKind
from pipeline.board.reference import lengths
from pipeline.board.shapes import Relation, judge
from pipeline.board.suspects import Difference, Suspect, first_difference, suspects
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.ports import shape_text
from pipeline.graph.shapes import with_shapes
from pipeline.output import paths
from pipeline.output.describe import describe
from pipeline.output.manifest import Manifest, Port
from pipeline.stages import load
from pipeline.stored.older import open_manifest
from pipeline.targets.boards import chip_text, is_adla

DimsCause = Literal["match", "layout", "size", "chip", "count"]
Verdict = Relation | Literal["missing", "extra", "reordered", "unlisted"]

_STALE = "convert this model again, and copy the new .nb to the board"
REORDERED_NB_FIX = (
    "prep's own host programs handle this: they put the outputs into the model's order by their names. "
    "Your own code must take them by these numbers."
)
# The first verdict of these that any tensor has gives the cause, the summary and the fix.
_FAULTS: dict[Verdict, tuple[DimsCause, str, str]] = {
    "extra": ("count", "It has tensors that the model lacks.", f"It is of another model or cut: {_STALE}."),
    "size": (
        "size",
        "A size differs. That is a real fault, which no order of listing explains and no transpose mends.",
        "The importer misread a node. Run `prep run` with a [target], which rewrites the forms known to be "
        "misread, and convert its model.onnx; `prep board dims` on the imported JSON names the first wrong "
        "layer.",
    ),
    "layout": (
        "layout",
        "The axes really are in another order; this is more than the board's reversed listing.",
        "Convert the model without options that change its layout, such as --input-size-list or "
        '--force-remove-permute. For interleaved frames, set camera.layout = "nhwc" and run prep again.',
    ),
    "exchanged": (
        "layout",
        "Height and width are exchanged. The board lists width first, so this is more than its reversed "
        "listing.",
        "Check input.height and input.width, and give the converter no --input-size-list; then convert "
        "again.",
    ),
    "missing": (
        "count",
        "Some of the model's tensors are missing.",
        f"Print every output and their number. If they are still missing, {_STALE}, naming no --outputs.",
    ),
    "reordered": (
        "count",
        "Every size is right, but the tensors come in another order than the model's.",
        "Take them by the numbers above in the host code, or convert again naming no --outputs.",
    ),
}


@dataclass(frozen=True)
class DimsRow:
    name: str
    shape: tuple[int, ...] | None  # the model's; None for a tensor that it lacks
    sizes_of_dim: tuple[int, ...] | None  # what the board should say
    said: ListedTensor | None
    verdict: Verdict
    explanation: str
    suspects: tuple[Suspect, ...] = ()


@dataclass(frozen=True)
class Dims:
    cause: DimsCause
    summary: str
    fix: str | None
    kind: FileKind
    chip: int | None
    inputs: tuple[DimsRow, ...]
    outputs: tuple[DimsRow, ...]
    first_difference: Difference | None
    notes: tuple[str, ...]
    is_reversed: bool  # whether the file lists each shape from its last axis to its first


def check_dims(out: Path, listing: Listing) -> Dims:
    """`out` is a folder that `prep run` wrote, or an ONNX file."""
    if listing.kind == "quantize":
        raise Refused("a .quantize file holds no shapes; give the imported JSON, nbg_meta.json or the .nb")
    model, manifest = _subject(out)
    tensors: Sequence[ListedTensor] = listing.tensors
    if is_adla_log := is_adla(manifest.target) and listing.kind == "log":
        manifest = replace(
            manifest, inputs=adla.as_converted(manifest.inputs), outputs=adla.as_converted(manifest.outputs)
        )
        tensors = adla.in_natural_order(tensors)
    tensors = _with_directions(manifest, tensors)
    inputs = tuple(_rows("input", manifest.inputs, tensors, listing))
    spellings = converted_layer_names(out, manifest) if out.is_dir() else layer_names(model)
    outputs = tuple(_rows("output", manifest.outputs, tensors, listing, spellings))
    named = bool(pair_by_layer(listing.outputs, spellings))
    difference = first_difference(model, listing.layers)
    verdicts = {row.verdict for row in inputs + outputs} | ({"size"} if difference else set())
    fault = next((verdict for verdict in _FAULTS if verdict in verdicts), None)
    if fault is None and any(tensor.shape is None for tensor in tensors):
        lost = next(layer for layer in listing.layers if layer.shape is None)
        raise Refused(
            f"layer {quoted(lost.lid)}: prep cannot work out the size of this {quoted(lost.op)}, and all is "
            "right up to it; give nbg_meta.json or the .nb, which hold the outputs' sizes"
        )
    cause: DimsCause
    cause, summary, fix = _FAULTS[fault] if fault else ("match", _all_is_well(listing.kind), None)
    if fault == "size" and not is_adla_log:
        if any(row.verdict == "size" for row in inputs):
            fix = f"No node can change the input's size, so this is another model or size: {_STALE}."
        else:
            outputs = tuple(_with_suspects(model, row) for row in outputs)
    if fault == "reordered" and named and listing.kind == "nb":
        fix = REORDERED_NB_FIX
    if is_adla_log and (cause in ("layout", "size") or not fault):
        summary, fix = adla.OTHER_SIZES if fault else (adla.ALL_IS_WELL, None)
    if finding := wrong_chip(manifest.target, listing):
        cause, (summary, fix) = "chip", finding
    notes = tuple(_notes(manifest, listing, inputs, outputs, named))
    is_reversed = listing.kind in ("log", "nb") and not is_adla_log
    return Dims(
        cause, summary, fix, listing.kind, listing.chip, inputs, outputs, difference, notes, is_reversed
    )


def _subject(out: Path) -> tuple[onnx.ModelProto, Manifest]:
    manifest = open_manifest(out) if out.is_dir() else None
    model = load.apply(read_model(out / paths.MODEL if manifest else out)).model
    for info in model.graph.input:
        for dim in info.type.tensor_type.shape.dim[:1]:
            dim.dim_value = dim.dim_value or 1  # the toolkits compile a free batch as 1
    model = with_shapes(model)
    inputs, outputs = describe(model)
    for port in inputs + outputs:
        if port.sizes_of_dim is None:
            raise Refused(
                f"{quoted(port.name)} is {shape_text(port.shape or None)}, and the board needs every size "
                "fixed; set input.height and input.width, cut off any NMS, and give the folder that `prep "
                "run` writes"
            )
    if manifest is None or any(port.sizes_of_dim is None for port in manifest.inputs + manifest.outputs):
        return model, Manifest(inputs=inputs, outputs=outputs)
    return model, manifest


def _with_directions(manifest: Manifest, tensors: Sequence[ListedTensor]) -> list[ListedTensor]:
    """A line that says neither input nor output is taken for what it is most like."""
    loose = [tensor for tensor in tensors if tensor.direction is None]
    known = [tensor for tensor in tensors if tensor.direction]
    inputs = () if any(tensor.direction == "input" for tensor in known) else manifest.inputs
    places = pair(inputs + manifest.outputs, loose, None)
    input_shapes = {loose[at].shape for place, at in places.items() if place < len(inputs)}
    outputs = {at for place, at in places.items() if place >= len(inputs)}
    return known + [
        replace(tensor, direction="input" if at not in outputs and tensor.shape in input_shapes else "output")
        for at, tensor in enumerate(loose)
    ]


def _rows(
    side: Direction,
    ports: Sequence[Port],
    tensors: Sequence[ListedTensor],
    listing: Listing,
    spellings: Spellings = (),
) -> Iterator[DimsRow]:
    said = [tensor for tensor in tensors if tensor.direction == side]
    count = listing.counts.get(side)
    places = pair(ports, said, count, spellings)
    complete = len(ports) == (len(said) if count is None else count)
    for place, port in enumerate(ports):
        shape = lengths(port)
        tensor = said[places[place]] if place in places else None
        verdict: Verdict
        if tensor is None and (count or 0) < len(ports) and (said or count is not None):
            verdict, why = "missing", "not listed" if count is None else f"missing: it has {count} {side}s"
        elif tensor is None or tensor.shape is None:
            verdict, why = "unlisted", "not listed, so not checked"
        else:
            verdict, why = judge(shape, port.layout, tensor, nhwc_inside=listing.kind == "acuity_json")
            if verdict != "match" and tensor.unfinished and _starts(shape, tensor):
                raise Refused(
                    f"the log breaks off in the middle of the sizes of {tensor.name}; capture it again"
                )
            if verdict == "match" and complete and tensor.index not in (None, place):
                verdict, why = "reordered", f"it is {side} {tensor.index} there and {place} in the model"
        yield DimsRow(port.name, shape, port.sizes_of_dim, tensor, verdict, why)
    paired = {said[at].shape for at in places.values()}
    for at, tensor in enumerate(said):
        if at not in places.values() and (tensor.index is not None or tensor.shape not in paired):
            yield DimsRow(
                tensor.layer or tensor.name, None, None, tensor, "extra", f"the model has no such {side}"
            )
    if count is not None and count > max(len(ports), len(said)):
        yield DimsRow(f"{side}s", None, None, None, "extra", f"it has {count} and the model {len(ports)}")


def _starts(shape: tuple[int, ...], tensor: ListedTensor) -> bool:
    """Whether the listed text is the start of the right one."""
    right = shape if tensor.either_order and (tensor.sizes_of_dim or ())[:1] == (1,) else shape[::-1]
    return shape_text(right).startswith(shape_text(tensor.sizes_of_dim))


def _with_suspects(model: onnx.ModelProto, row: DimsRow) -> DimsRow:
    if row.verdict != "size" or row.said is None or row.said.shape is None:
        return row
    return replace(row, suspects=suspects(model, row.name, row.said.shape))


def _all_is_well(kind: FileKind) -> str:
    if kind in ("log", "nb"):
        return (
            "The board lists each shape in reverse, fastest axis first. The bytes are in the model's own "
            "order, so nothing needs transposing."
        )
    return "The shapes are the model's. The board will list them in reverse, and nothing needs transposing."


def _notes(
    manifest: Manifest, listing: Listing, inputs: Sequence[DimsRow], outputs: Sequence[DimsRow], named: bool
) -> Iterator[str]:
    if listing.chip is not None and manifest.target is None:
        yield f"It is for chip {chip_text(listing.chip)}; check that this is your board."
    if unlisted := sum(row.verdict == "unlisted" for row in (*inputs, *outputs)):
        yield f"{unlisted} of the model's tensors could not be checked from this file; the .nb lists them all."
    listed = [row.shape for row in outputs if row.verdict == "match"]
    if len(set(listed)) < len(listed) and listing.kind in ("log", "nb") and not named:
        yield "Some outputs have the same shape, so sizes cannot show their order; `prep board compare` can."
    for port, row in zip(manifest.inputs, inputs, strict=False):
        ours, theirs = port.encoding, row.said and row.said.encoding
        if not ours or not theirs:
            continue
        same_kind = (ours.dtype, ours.zero_point) == (theirs.dtype, theirs.zero_point)
        if not same_kind or abs(ours.scale - theirs.scale) > 1e-3 * ours.scale + 1e-6:  # logs have 6 decimals
            yield (
                f"The input is {theirs.dtype} with scale {theirs.scale:g} and zero point "
                f"{theirs.zero_point} there, and {ours.dtype} with {ours.scale:g} and {ours.zero_point} in "
                "the simulation. Quantize with the board's numbers: board/input0.bin is for the "
                "simulation's."
            )
