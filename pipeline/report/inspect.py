"""What `prep inspect` prints."""

from pathlib import Path

from pipeline.board.readers import ListedTensor, Listing
from pipeline.commands.inspect import Inspection, Risk
from pipeline.errors import quoted
from pipeline.graph.ports import shape_text
from pipeline.report import console, wording
from pipeline.report.speed import print_speed
from pipeline.targets.boards import board_with, chip_text

_HEADINGS = {
    "blocks": ("In the way of a VIM3 (a cut may remove an operator)", "red"),
    "config": ("Needs a decision", "yellow"),
    "mended": ("prep run sees to these", ""),
}
_KINDS = {
    "log": "a board log",
    "nb": "a compiled network",
    "nbg_meta": "the description of a compiled network",
    "acuity_json": "a network as Acuity imported it, which is NHWC inside",
    "quantize": "Acuity's quantization of each tensor",
    "inputmeta": "Acuity's description of the inputs",
}


def print_model(path: Path, found: Inspection) -> None:
    source = f", from {found.producer}" if found.producer else ""
    console.say(f"{path.name}: opset {found.opset}, IR {found.ir_version}{source}", "bold")
    cost = (
        "multiply-adds depend on the size"
        if found.multiply_adds is None
        else f"{_count(found.multiply_adds)} multiply-adds"
    )
    console.say(f"{sum(found.operators.values())} nodes, {_count(found.weights)} weights, {cost}\n")
    console.table(wording.port_headers(), wording.port_rows(found.inputs, found.outputs))
    console.say(wording.order_note() + "\n", "dim")
    for port in found.inputs:
        if why := found.layout_evidence.get(port.name):
            console.say(f"Layout of {quoted(port.name)}: {(port.layout or 'unknown').upper()}, since {why}.")
    console.say("Operators: " + ", ".join(f"{op} {count}" for op, count in found.operators.items()))
    if found.routes:
        console.say(f"Routes: {wording.routes_text(found.routes)}.")
    print_speed(found.speed)
    for level, (heading, style) in _HEADINGS.items():
        if risks := [risk for risk in found.risks if risk.level == level]:
            console.say(f"\n{heading}:", f"bold {style}")
            for risk in risks:
                console.say(f"  - {_risk(risk)}", style)
    if not found.risks:
        console.say("\nNo risks found.")
    console.say(f"\nNext:\n  {wording.command('prep init', path)}")


def _count(number: int) -> str:
    for unit, size in (("G", 10**9), ("M", 10**6), ("k", 10**3)):
        if number >= size:
            return f"{number / size:.2f} {unit}"
    return str(number)


def _risk(risk: Risk) -> str:
    notes = [risk.evidence] if risk.evidence else []
    if risk.nodes:
        notes.append(
            f"node {quoted(risk.nodes[0])}" + (f" and {len(risk.nodes) - 1} more" if risk.nodes[1:] else "")
        )
    return risk.says + (f" [{'; '.join(notes)}]" if notes else "")


def print_listing(path: Path, listing: Listing) -> None:
    facts = [_KINDS[listing.kind]]
    if listing.version:
        facts.append(f"format {listing.version}")
    if listing.chip is not None:
        facts.append(f"for chip {chip_text(listing.chip)}")
    if listing.layers:
        facts.append(f"{len(listing.layers)} layers")
    console.say(f"{path.name}: {', '.join(facts)}\n", "bold")
    headers = ("", "Name", "Shape", "sizes_of_dim", "Stored as")
    if any(tensor.layer for tensor in listing.tensors):
        rows = ((*_tensor_row(tensor), tensor.layer or "") for tensor in listing.tensors)
        console.table((*headers, "Layer, with its ONNX name"), rows)
        console.say("An output's layer is attach_<operator>_<ONNX node>/out<k>_<uid>.", "dim")
    else:
        console.table(headers, map(_tensor_row, listing.tensors))
    if listing.kind == "nb" and listing.chip is not None:
        board = board_with(listing.chip)
        whose = f'that of target.board = "{board}"' if board else "on none of prep's boards"
        console.say(f"\nIt runs only on its own chip, which is {whose}.")
    console.say(f"\nTo compare it with a model:\n  {wording.command('prep board dims OUT', path)}")


def _tensor_row(tensor: ListedTensor) -> tuple[str, ...]:
    stored = [tensor.dtype] if tensor.dtype else []
    if tensor.scale is not None:
        stored.append(f"scale {tensor.scale:.6g}")
    if tensor.zero_point is not None:
        stored.append(f"zero {tensor.zero_point}")
    shape, sizes = (
        shape_text(tensor.shape) if tensor.shape else "",
        ",".join(map(str, tensor.sizes_of_dim or ())),
    )
    return tensor.direction or "", tensor.name, shape, sizes, ", ".join(stored)
