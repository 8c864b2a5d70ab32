"""Checks what a compiled network's header says."""

import math

from pipeline.acuitylite.prepared import PreparedFolder
from pipeline.board.readers import ListedTensor, Listing
from pipeline.board.reference import lengths
from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.output.manifest import Check, Port
from pipeline.targets.encoding import Encoding


def require_known_chip(prepared: PreparedFolder) -> None:
    target = prepared.conversion.target
    if not target.chip.in_acuitylite:
        raise Refused(
            f"target.board: acuitylite does not know chip 0x{target.chip.id:X} of the {target.board},"
            " and would compile for another without saying so; pass --no-compile for the other checks, and"
            " compile with pegasus/convert.sh"
        )


def check_header(prepared: PreparedFolder, header: Listing) -> tuple[list[Check], list[str]]:
    """Gives the checks, and warnings."""
    manifest, target = prepared.manifest, prepared.conversion.target
    if header.chip != target.chip.id:
        raise CheckFailed(f"model.nb is for chip 0x{header.chip or 0:X}, not 0x{target.chip.id:X}.")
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
        Check(f"model.nb is for chip 0x{target.chip.id:X}", True),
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
