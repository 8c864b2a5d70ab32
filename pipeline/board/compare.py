"""`prep board compare`: the board's outputs for `board/input0.bin`, compared with the simulation's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pipeline.board import adla, readers
from pipeline.board.diagnosis import Diagnosis, DumpCause, diagnose
from pipeline.board.dims import REORDERED_NB_FIX
from pipeline.board.dumps import Dump, dump_files, labels, read_dump
from pipeline.board.expectation import Expected, Simulation, rms
from pipeline.board.fitting import DumpFit
from pipeline.board.names import converted_layer_names, pair_by_layer
from pipeline.board.reference import Case, read_case
from pipeline.errors import Refused, quoted
from pipeline.output.manifest import Manifest
from pipeline.stored.older import open_manifest
from pipeline.targets.boards import is_adla

_RUINED = 0.3  # an output's error against the float model, as a share of its values


@dataclass(frozen=True)
class DumpRow:
    file: str
    output: str  # the one that it holds, or should hold
    sizes_of_dim: tuple[int, ...]
    # In levels of the output, once the named mistake is allowed for; None where nothing could be compared.
    rms_error: float | None
    largest_error: float | None
    verdict: str


@dataclass(frozen=True)
class Comparison:
    cause: DumpCause
    summary: str
    fix: str | None
    outputs: tuple[DumpRow, ...]
    notes: tuple[str, ...]


def compare_dumps(folder: Path, paths: Sequence[Path], compiled: Path | None = None) -> Comparison:
    manifest = open_manifest(folder)
    case = read_case(folder, manifest)
    names = [port.name for port in manifest.outputs]
    dumps = [read_dump(path) for path in dump_files(paths, names, manifest.inputs[0].name)]
    simulation = Simulation(folder, manifest, case, compiled)
    results = [
        _compare_on_adla(simulation, case, batch, manifest)
        if is_adla(manifest.target)
        else _compare(simulation, case, batch)
        for batch in _sets(dumps, len(names))
    ]
    worst = next((result for result in results if result.cause != "match"), results[0])
    rows = tuple(row for result in results for row in result.outputs)
    missing = [name for name in names if name not in {row.output for row in rows}]
    notes = list(dict.fromkeys(note for result in results for note in result.notes))
    if missing and worst.cause == "match":
        raise Refused(
            f"the dumps match as far as they go, but there is none for {', '.join(map(quoted, missing))}; "
            f"give one for each of the {len(names)} outputs"
        )
    errors = manifest.score.errors.values() if manifest.score else ()
    if worst.cause == "unknown" and (error := max(errors, default=0)) > _RUINED:
        notes.append(
            f"Quantization puts an error of {error:.0%} into this model's outputs, so two correct NPUs may "
            "differ widely. Mend that first: see the advice of `prep run`."
        )
    if missing:
        notes.append(f"There is no dump for {', '.join(map(quoted, missing))}.")
    if compiled:
        notes += _reordered(folder, manifest, compiled, names)
    return Comparison(worst.cause, worst.summary, worst.fix, rows, tuple(notes))


def _reordered(folder: Path, manifest: Manifest, compiled: Path, names: Sequence[str]) -> Iterator[str]:
    listing = readers.read(compiled)
    places = pair_by_layer(listing.outputs, converted_layer_names(folder, manifest))
    moved = [f"{quoted(names[place])} is output {at}" for place, at in places.items() if place != at]
    if moved and listing.kind == "nb":
        yield f"The .nb has another order than the model: {', '.join(moved)}. {REORDERED_NB_FIX}"


def _sets(dumps: list[Dump], count: int) -> list[list[Dump]]:
    """The vendor's program may write each output in two forms."""
    if len(dumps) <= count:
        return [dumps]
    by_form = defaultdict(list)
    for dump in dumps:
        by_form[dump.path.suffix.lower()].append(dump)
    if any(len(batch) > count for batch in by_form.values()):
        raise Refused(f"{len(dumps)} dumps for {count} outputs; give those of one run, one for each output")
    return list(by_form.values())


def _compare(simulation: Simulation, case: Case, dumps: list[Dump]) -> Comparison:
    claims = labels([dump.path for dump in dumps], [output.name for output in simulation.outputs])
    if len(dumps) == 1 and (parts := _parts(dumps[0], simulation.outputs)):
        dumps, claims = parts, list(range(len(parts)))
    found = diagnose(simulation, case, dumps, claims)
    fits = sorted(found.fits, key=lambda fit: fit.output)
    rows = tuple(_row(dumps[fit.dump], simulation.outputs[fit.output], fit, found) for fit in fits)
    notes = found.notes + tuple(_notes(case, found, simulation.outputs, dumps, claims))
    return Comparison(found.cause, found.summary, found.fix, rows, notes)


def _compare_on_adla(simulation: Simulation, case: Case, dumps: list[Dump], manifest: Manifest) -> Comparison:
    """The runtime's dumps have the channels last, and those of the host code have the ONNX model's order."""
    claims = labels([dump.path for dump in dumps], [port.name for port in manifest.outputs])
    moved = [
        adla.with_channels_moved_back(*pair, manifest.outputs) for pair in zip(dumps, claims, strict=True)
    ]
    result = _compare(simulation, case, moved)
    if result.cause != "match" and (unmoved := _compare(simulation, case, dumps)).cause == "match":
        result = unmoved
    sizes = {port.name: port.sizes_of_dim or () for port in manifest.outputs}
    rows = tuple(replace(row, sizes_of_dim=sizes[row.output]) for row in result.outputs)
    if result.cause == "interleaved-input":
        result = replace(result, summary="The input's axes were in another order than the .adla's.")
    return replace(result, fix=adla.FIXES.get(result.cause, result.fix), outputs=rows)


def _parts(dump: Dump, outputs: Sequence[Expected]) -> list[Dump]:
    """One file that holds several outputs, one after another."""
    ends = np.cumsum([output.size for output in outputs])
    readings = [reading for reading in dump.readings if reading.size == ends[-1]]
    if not readings or any(r.size == output.size for r in dump.readings for output in outputs):
        return []
    pieces = zip(*(np.split(reading, ends[:-1]) for reading in readings), strict=True)
    return [Dump(dump.path, piece, dump.is_raw) for piece in pieces]


def _row(dump: Dump, output: Expected, fit: DumpFit, found: Diagnosis) -> DumpRow:
    typical = largest = None
    if fit.view is not None and fit.view.values.size:
        error = fit.view.error(found.outputs[fit.output]) / output.level
        typical, largest = round(rms(error), 2), round(float(np.abs(error).max()), 2)
    return DumpRow(
        str(dump.path), output.name, output.shape[::-1], typical, largest, found.verdicts[fit.dump]
    )


def _notes(
    case: Case,
    found: Diagnosis,
    outputs: Sequence[Expected],
    dumps: Sequence[Dump],
    claims: Sequence[int | None],
) -> Iterator[str]:
    if any(fit.view and fit.view.refitted for fit in found.fits):
        yield (
            "The board's scales are not the simulation's, so they were estimated from the values. "
            "Give the .nb with --compiled to use the true ones."
        )
    if found.cause != "match":
        return
    if any(fit.view and fit.view.quantized for fit in found.fits):
        yield "The dumps hold stored levels, which host code must dequantize: (value - zero point) * scale."
    unnamed = [outputs[fit.output].size for fit in found.fits if claims[fit.dump] is None]
    if len(set(unnamed)) < len(unnamed):
        yield (
            "The files' names do not say which output each is, so they were placed by their values. "
            "Check the table against your code, or name them output0, output1, ..."
        )
    if case.frame.shape[2] == 3 and np.abs(case.frame[..., 0].astype(int) - case.frame[..., 2]).mean() < 2:
        yield "The test picture has next to no colour, so it cannot show swapped channels."
