"""Checks a compiled network: what its header says, and what it computes on the vendor's simulator."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline.board.readers import Listing, Tensor
from pipeline.board.reference import lengths, read_case
from pipeline.encoding import Encoding
from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.manifest import Check, Port
from pipeline.runtime import Session
from pipeline.toolkits.acuitylite.prepared import Prepared
from pipeline.toolkits.acuitylite.quantized import allowed, error_of
from pipeline.toolkits.acuitylite.toolchain import Toolchain

KNOWN_CHIPS = (0x7D, 0x88, 0xA1)
LEVELS = 2  # the NPU's integer arithmetic rounds otherwise than Acuity's floats
NB_FAULTS = (
    "model.nb itself did not run: the simulator stopped it with an MMU exception, as it does at a plain"
    " 1x1 Conv of 24 channels in a .nb from acuitylite 6.57.1. The check and the dumps are from the same"
    " network unpacked, which the same compiler builds as it starts"
)


@dataclass(frozen=True)
class Simulated:
    ran_nb: bool  # false where only the unpacked network ran
    levels: float  # the largest difference from Acuity's own inference


def require_known_chip(prepared: Prepared) -> None:
    target = prepared.conversion.target
    if target.chip.pid not in KNOWN_CHIPS:
        raise Refused(
            f"target.board: acuitylite does not know chip 0x{target.chip.pid:X} of the {target.board},"
            " and would compile for another without saying so; pass --no-compile for the other checks, and"
            " compile with pegasus/convert.sh"
        )


def check_header(prepared: Prepared, header: Listing) -> tuple[list[Check], list[str]]:
    """Gives the checks, and warnings."""
    manifest, target = prepared.manifest, prepared.conversion.target
    if header.chip != target.chip.pid:
        raise CheckFailed(f"model.nb is for chip 0x{header.chip or 0:X}, not 0x{target.chip.pid:X}.")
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
        Check(f"model.nb is for chip 0x{target.chip.pid:X}", True),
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
    other = [(port, tensor) for port, tensor in pairs if not _alike(port.encoding, tensor.encoding)]
    return checks, [_other_encoding(port, tensor) for port, tensor in other]


def _alike(first: Encoding | None, second: Encoding | None) -> bool:
    if first is None or second is None:
        return first is second
    return first.zero_point == second.zero_point and math.isclose(first.scale, second.scale, rel_tol=1e-3)


def _text(encoding: Encoding | None) -> str:
    return f"scale {encoding.scale:.6g} and zero point {encoding.zero_point}" if encoding else "float values"


def _other_encoding(port: Port, tensor: Tensor) -> str:
    result = (
        "board/input0.bin does not fit it" if tensor.direction == "input" else "dequantize its dumps first"
    )
    return (
        f"{quoted(port.name)} has {_text(tensor.encoding)} in model.nb, and {_text(port.encoding)} in the"
        f" simulation; {result}"
    )


def check_on_simulator(toolchain: Toolchain, header: Listing) -> tuple[Check, Simulated]:
    prepared = toolchain.prepared
    case = read_case(prepared.folder, prepared.manifest)
    encoding, stored = header.inputs[0].encoding or case.encoding, case.stored
    if not _alike(encoding, case.encoding):
        stored = encoding.quantize(prepared.preprocessing.to_input(case.frame))
    packed = toolchain.simulate(stored.tobytes(), packed=True)
    if (dumps := packed or toolchain.simulate(stored.tobytes(), packed=False)) is None:
        raise CheckFailed(
            "the simulated NPU stops with an MMU exception, on model.nb and on the unpacked network."
        )
    values = encoding.dequantize(stored)
    exact = Session(toolchain.model)({toolchain.model.graph.input[0].name: values})
    levels = 0.0
    for tensor, (name, own) in zip(header.outputs, toolchain.run(values).items(), strict=True):
        files = list(dumps.glob(f"output{tensor.index}_*.dat"))
        raw = np.fromfile(files[0], tensor.dtype) if files else np.empty(0)
        if raw.size != own.size:
            raise CheckFailed(
                f"the simulator wrote {raw.size} values of output {quoted(name)}, not {own.size}."
            )
        got = (tensor.encoding.dequantize(raw) if tensor.encoding else raw.astype(np.float32)).reshape(
            own.shape
        )
        step = tensor.scale or float(np.abs(own).max() or 1) / 255  # a float output is judged as 8 bits
        apart = round(float(np.abs(got - own).max()) / step, 1)
        # In a deep network roundings add up to more, but they must not take it further from the float model.
        if not (apart <= LEVELS or error_of(exact[name], got) <= allowed(error_of(exact[name], own))):
            raise CheckFailed(
                f"on the simulator, output {quoted(name)} is up to {apart:g} levels from Acuity's own"
                f" inference, and off by {error_of(exact[name], got):.1%} where that is off by"
                f" {error_of(exact[name], own):.1%}. The fault lies in compiling or in the NPU's arithmetic."
            )
        levels = max(levels, apart)
    says = f"{'it' if packed else 'unpacked, it'} runs within {levels:g} level(s) of Acuity's own inference"
    return Check(says, True), Simulated(packed is not None, levels)
