"""`prep convert`: imports, quantizes and compiles an output folder, with a check behind every step."""

import json
import shutil
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.acuitylite import compiled, simulator, worker
from pipeline.acuitylite.attribution import compiled_speed, overcounted
from pipeline.acuitylite.imported import check_import
from pipeline.acuitylite.prepared import PreparedFolder, read_prepared
from pipeline.acuitylite.quantized import Measured, check_quantized
from pipeline.acuitylite.simulator import Simulated
from pipeline.acuitylite.toolchain import DUMPS, Toolchain, opened
from pipeline.board import readers
from pipeline.board.reference import read_case
from pipeline.commands.timing import of_conversion
from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.output import folder as folders
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Check, RunVerdict
from pipeline.output.staging import workspace
from pipeline.targets.timing.speed import Speed

RECORD = "files.json"  # the hashes of what was written, by which a later run knows what it may replace
_CONVERTED = (paths.MODEL, paths.TUNED, paths.RANGES, paths.DATASET)


@dataclass(frozen=True)
class ToolchainStep:
    name: str
    acuitylite: str  # its version
    checks: tuple[Check, ...]


@dataclass
class Converted:
    folder: Path
    model: str
    steps: list[ToolchainStep] = field(default_factory=list)
    accuracy: Measured | None = None
    nb: Path | None = None
    format: str | None = None  # the version of the .nb's format
    chip: int | None = None
    inputs: tuple[readers.ListedTensor, ...] = ()  # as the .nb lists them
    outputs: tuple[readers.ListedTensor, ...] = ()
    speed: Speed | None = None  # None unless it was compiled
    dumps: Path | None = None
    simulator: Simulated | None = None
    kept: Path | None = None  # an earlier folder that held other files
    warnings: list[str] = field(default_factory=list)
    note: str | None = None
    run_verdict: RunVerdict | None = None  # that of `prep run`, which converting cannot better


@dataclass(frozen=True)
class Options:
    compile: bool
    simulate: bool
    hybrid: bool
    also_old: bool
    time_limit: float


def convert(out: Path, options: Options) -> Converted:
    prepared = read_prepared(out)
    if prepared.manifest.failure:
        raise Refused(
            f"{quoted(out)} is from a run that failed target.min_agreement or target.min_fps, so it is not "
            f"converted; follow that run's advice, or lower the key that it names, and {AGAIN}"
        )
    python = worker.interpreter()
    old = worker.interpreter(worker.OLD) if options.also_old else None
    _require_possible(prepared, options)
    place = out / paths.ACUITYLITE
    result = Converted(
        place,
        prepared.conversion.model,
        warnings=folders.changed_files(prepared.folder, prepared.manifest, _CONVERTED),
        run_verdict=prepared.manifest.verdict,
    )
    with workspace(prepared.folder / paths.ACUITYLITE) as scratch:
        built = at_work = scratch / paths.ACUITYLITE
        try:
            with opened(prepared, python, built, options.time_limit) as toolchain:
                _convert(toolchain, options, result)
            if old:
                at_work = scratch / "old"
                with opened(prepared, old, at_work, options.time_limit) as toolchain:
                    _import(toolchain, result)
        except CheckFailed as error:
            log = folders.deliver_evidence(at_work, place, str(error)) / worker.LOG
            raise CheckFailed(f"{str(error).rstrip('.')}. The log is {quoted(log)}") from None
        (built / RECORD).write_text(json.dumps({"files": folders.hashes(built)}, indent=2) + "\n")
        result.kept = folders.deliver(built, place, RECORD)
    return result


def _require_possible(prepared: PreparedFolder, options: Options) -> None:
    if not (prepared.folder / paths.SIMULATION).is_file():
        raise Refused(f"{quoted(prepared.folder / paths.SIMULATION)} is missing; {AGAIN}")
    if options.hybrid and not prepared.conversion.int16_layers:
        raise Refused("--hybrid: `prep run` found no layers that int16 would help; leave it out")
    if options.simulate:
        if not options.compile:
            raise Refused("--simulate runs the compiled network; leave out --no-compile")
        read_case(prepared.folder, prepared.manifest)
    if options.compile:
        for program in ("make", "gcc"):
            if not shutil.which(program):
                raise Refused(f"acuitylite compiles with {program}; install it, or pass --no-compile")


def _import(toolchain: Toolchain, result: Converted) -> None:
    toolchain.import_model()
    result.steps.append(ToolchainStep("import", toolchain.version, tuple(check_import(toolchain))))


def _convert(toolchain: Toolchain, options: Options, result: Converted) -> None:
    def passed(step: str, *checks: Check) -> None:
        result.steps.append(ToolchainStep(step, toolchain.version, checks))

    if not toolchain.complete:
        raise Refused(
            f"{worker.NEW}: acuitylite {toolchain.version} cannot compile, and serves only --also-old;"
            f" {worker.how_to_get(worker.NEW)}"
        )
    _import(toolchain, result)
    toolchain.quantize(hybrid=options.hybrid)
    toolchain.load_quantized()
    check, result.accuracy = check_quantized(toolchain)
    passed("quantize", check)
    if not options.compile:
        return
    printed = toolchain.compile()
    try:
        header = readers.read(toolchain.folder / "model.nb")
    except Refused as error:
        raise CheckFailed(f"the compiled network cannot be checked: {error}") from None
    checks, warnings = compiled.check_header(toolchain.prepared, header)
    passed("compile", *checks)
    target = toolchain.prepared.conversion.target
    result.nb, result.format = result.folder / "model.nb", header.version
    result.note = compiled.format_note(target, int(header.version or "0", 16))
    result.chip, result.inputs, result.outputs = header.chip, header.inputs, header.outputs
    result.warnings += warnings
    int16 = target.quantization == "int16" or toolchain.prepared.conversion.in_int16(hybrid=options.hybrid)
    if speed := compiled_speed(
        toolchain.model, toolchain.prepared.conversion.npu.timing, printed, int16=int16
    ):
        result.speed = of_conversion(speed, toolchain.model, toolchain.prepared.manifest)
        result.warnings += overcounted(printed, speed)
    else:
        result.warnings.append(f"acuitylite {toolchain.version} printed no cycles, so no time is given")
    if options.simulate:
        _simulate(toolchain, header, result)


def _simulate(toolchain: Toolchain, header: readers.Listing, result: Converted) -> None:
    check, simulated = simulator.check_on_simulator(toolchain, header)
    checks = [check]
    if not simulated.ran_nb:
        result.warnings.append(simulator.OTHER_NB)
    if any((toolchain.prepared.folder / paths.BOARD).glob("c/**/npu_openvx.c")):
        check, host_code = simulator.check_host_code(toolchain, header)
        checks.append(check)
        simulated = replace(simulated, host_code=host_code)
        if not host_code.check_passed:
            result.warnings.append(simulator.CHECK_FAILS)
    else:
        result.warnings.append(simulator.NO_OPENVX)
    result.steps.append(ToolchainStep("simulate", toolchain.version, tuple(checks)))
    result.simulator, result.dumps = simulated, result.folder / DUMPS
