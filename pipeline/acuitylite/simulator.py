"""Compares what the vendor's simulator of the NPU computes with Acuity's own inference."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pipeline.acuitylite.quantized import allowed, error_of
from pipeline.acuitylite.toolchain import DUMPS, SIMULATOR_NB, Toolchain
from pipeline.board.readers import ListedTensor, Listing
from pipeline.board.reference import read_case
from pipeline.errors import CheckFailed, quoted
from pipeline.graph.runtime import Session
from pipeline.output.manifest import Check

LEVELS = 2  # the NPU's integer arithmetic rounds otherwise than Acuity's floats
OTHER_NB = (
    f"the simulator ran {SIMULATOR_NB}, not model.nb, which uses features that the chip"
    " has and the simulator lacks. It is the same network compiled without them; keep it off a board"
)
CHECK_FAILS = (
    "the host code's --check does not pass on the simulator, so it will not on a board either; `prep board"
    " compare` says more"
)
NO_OPENVX = (
    "the folder's host code has no OpenVX back end, so it was not run on the simulator; write the folder again"
    " with `prep run`"
)


@dataclass(frozen=True)
class HostRun:
    """What the folder's C program made of board/input0.bin."""

    check_passed: bool  # its own --check, against prep's simulation
    printed: tuple[str, ...]


@dataclass(frozen=True)
class Simulated:
    ran_nb: bool  # model.nb itself gave these dumps too
    levels: float  # the largest difference from Acuity's own inference
    host_code: HostRun | None = None  # None for a folder whose host code has no OpenVX back end


def check_on_simulator(toolchain: Toolchain, header: Listing) -> tuple[Check, Simulated]:
    prepared = toolchain.prepared
    case = read_case(prepared.folder, prepared.manifest)
    encoding = header.inputs[0].encoding or case.encoding
    stored = encoding.quantize(case.encoding.dequantize(case.stored))  # as the host code does
    dumps, ran_nb = toolchain.simulate(stored.tobytes())
    values = encoding.dequantize(stored)
    exact = Session(toolchain.model)({toolchain.model.graph.input[0].name: values})
    levels, drifted = 0.0, []
    for tensor, (name, own) in zip(header.outputs, toolchain.run(values).items(), strict=True):
        got = _dumped(dumps, tensor, name, own.size).reshape(own.shape)
        step = tensor.scale or float(np.abs(own).max() or 1) / 255  # a float output is judged as 8 bits
        apart = round(float(np.abs(got - own).max()) / step, 1)
        levels = max(levels, apart)
        if apart <= LEVELS:
            continue
        # One value rounded the other way turns many behind it, but takes none further from the float model.
        error, expected = error_of(exact[name], got), error_of(exact[name], own)
        if not error <= allowed(expected):
            raise CheckFailed(
                f"on the simulator, output {quoted(name)} is up to {apart:g} levels from Acuity's own"
                f" inference, and off by {error:.1%} where that is off by {expected:.1%}. The fault lies in"
                " compiling or in the NPU's arithmetic."
            )
        drifted.append((error, allowed(expected)))
    if drifted:
        says = f"it drifts {levels:g} levels from Acuity's inference, and stays as near to float"
        check = Check(says, True, *max(drifted, key=lambda pair: pair[0] / pair[1]))
    else:
        check = Check("its outputs are Acuity's own inference, in levels", True, levels, LEVELS)
    return check, Simulated(ran_nb, levels)


def check_host_code(toolchain: Toolchain, header: Listing) -> tuple[Check, HostRun]:
    """Our C program must get the very outputs that the vendor's program got in `check_on_simulator`."""
    ours, fault, printed = toolchain.run_host_code()
    for tensor, port in zip(header.outputs, toolchain.prepared.manifest.outputs, strict=True):
        files = list(ours.glob(f"output{tensor.index}_*.txt"))
        if not files:
            raise CheckFailed(f"on the simulator, board/c stopped with {fault} before it wrote its outputs.")
        values = np.fromfile(files[0], np.float32, sep="\n")
        if not np.array_equal(values, _dumped(toolchain.folder / DUMPS, tensor, port.name, values.size)):
            raise CheckFailed(
                f"on the simulator, board/c gets other values of output {quoted(port.name)} than the vendor's"
                " program does."
            )
    check = Check("board/c gets the same outputs as the vendor's program", True)
    return check, HostRun(not fault, tuple(printed))


def _dumped(dumps: Path, tensor: ListedTensor, name: str, size: int) -> np.ndarray:
    files = list(dumps.glob(f"output{tensor.index}_*.dat"))
    raw = np.fromfile(files[0], tensor.dtype) if files else np.empty(0)
    if raw.size != size:
        raise CheckFailed(f"the simulator wrote {raw.size} values of output {quoted(name)}, not {size}.")
    return tensor.encoding.dequantize(raw) if tensor.encoding else raw.astype(np.float32)
