"""Checks what a compiled network's header says."""

import math

from pipeline.acuitylite.prepared import PreparedFolder
from pipeline.acuitylite.worker import NEW
from pipeline.board.readers import ListedTensor, Listing
from pipeline.board.reference import lengths
from pipeline.errors import CheckFailed, listed, quoted
from pipeline.graph.ports import shape_text
from pipeline.output import paths
from pipeline.output.manifest import Check, Port
from pipeline.targets.boards import Target, chip_text
from pipeline.targets.encoding import Encoding

FORMAT_OF_6_33 = 0x10020  # It is the oldest acuitylite that compiles.


def check_header(prepared: PreparedFolder, header: Listing) -> tuple[list[Check], list[str]]:
    """Gives the checks, and warnings."""
    manifest, target, chip = prepared.manifest, prepared.conversion.target, prepared.conversion.npu.id
    if header.chip != chip:
        raise CheckFailed(f"model.nb is for chip {chip_text(header.chip or 0)}, not {chip_text(chip)}.")
    counts = len(header.inputs), len(header.outputs)
    if counts != (1, len(manifest.outputs)):
        wanted = f"1 and {len(manifest.outputs)}"
        raise CheckFailed(f"model.nb has {counts[0]} input(s) and {counts[1]} output(s), not {wanted}.")
    pairs = list(zip((*manifest.inputs, *manifest.outputs), (*header.inputs, *header.outputs), strict=True))
    for port, tensor in pairs:
        if tensor.shape != lengths(port):
            shapes = f"{shape_text(tensor.shape)}, not {shape_text(port.shape)}"
            raise CheckFailed(f"model.nb holds {quoted(port.name)} as {shapes}.")
    checks = [
        Check(f"model.nb is for chip {chip_text(chip)}", True),
        Check("its dimensions are the manifest's", True),
    ]
    first = header.inputs[0]
    if first.dtype != target.quantization:
        raise CheckFailed(
            f"model.nb takes its input as {first.dtype}, not {target.quantization}. Acuity leaves an input in"
            " float when the first layer to read it does not ask for another type."
        )
    if prepared.preprocessing.apply == "graph" and target.quantization == "uint8":
        if first.encoding != Encoding("uint8", 1.0, 0):
            raise CheckFailed(
                f"model.nb takes its input with {_text(first.encoding)}, so the camera's bytes cannot be"
                " copied into it. The calibration pictures must reach 0 and 255."
            )
        checks.append(Check("its input has scale 1 and zero point 0", True))
    other = [(port, tensor) for port, tensor in pairs if not alike(port.encoding, tensor.encoding)]
    return checks, [_other_encoding(port, tensor) for port, tensor in other]


def format_note(target: Target, version: int) -> str:
    """Says whether the board is known to take a .nb of this format, and if not, what the way to the board is."""
    board, known = target.facts, target.chip.npu.formats if target.chip.npu else ()
    if version in known:
        return (
            f"This .nb has format 0x{version:08X}, which {board.called} is known to take. No board has run this "
            "file, so begin with the check."
        )
    scripts = [f"{route}/convert.sh" for route in board.routes if route != "tflite"]
    way = f"{board.vendor}'s toolkit, with {listed(scripts, 'or')}" if scripts else paths.TFLITE
    _article, name = board.called.split(maxsplit=1)
    note = (
        f"This .nb has a newer format than a stock {name} driver may take (0x{version:08X}), and no board has run "
        f"one. The way to such a board is {way}."
    )
    if FORMAT_OF_6_33 in known:
        note += (
            f" acuitylite 6.33.0 writes 0x{FORMAT_OF_6_33:08X}, which that driver is known to take: build it with "
            f"`scripts/make_acuity_env.sh DIR 6.33`, export {NEW}=DIR/bin/python, and convert again."
        )
    return note


def alike(first: Encoding | None, second: Encoding | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.zero_point == second.zero_point and math.isclose(first.scale, second.scale, rel_tol=1e-3)


def _text(encoding: Encoding | None) -> str:
    return f"scale {encoding.scale:.6g} and zero point {encoding.zero_point}" if encoding else "float values"


def _other_encoding(port: Port, tensor: ListedTensor) -> str:
    result = (
        "board/input0.bin does not fit it" if tensor.direction == "input" else "dequantize its dumps first"
    )
    return (
        f"{quoted(port.name)} has {_text(tensor.encoding)} in model.nb, and {_text(port.encoding)} in the"
        f" simulation; {result}"
    )
