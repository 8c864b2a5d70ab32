"""`prep run` from end to end: stages, calibration, quantization, and every file of the output folder."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy
import onnx
import onnxruntime

from pipeline import __version__
from pipeline.config.rules import doubts
from pipeline.config.schema import Config, TargetSection
from pipeline.errors import CheckFailed, printable, quoted
from pipeline.graph.model_file import read_model
from pipeline.output import paths
from pipeline.output.describe import describe
from pipeline.output.folder import deliver, deliver_evidence, hashes, require_replaceable, sha256
from pipeline.output.manifest import Manifest
from pipeline.output.staging import workspace
from pipeline.pictures.calibration.choose import choose
from pipeline.pictures.calibration.find import find_pictures
from pipeline.pictures.calibration.write import write_calibration
from pipeline.progress import working
from pipeline.stages.runner import Prepared, run_stages
from pipeline.targets.acuity import write_scripts
from pipeline.targets.boards import Target

# Takes the folder being built, its record, its name to be, the pictures held back, and what failed, if anything.
Reporter = Callable[[Path, Manifest, Path, Sequence[Path], str | None], None]


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    out: Path
    kept: Path | None  # where the old folder went, if it held files that no run wrote


def run(config: Config, config_path: Path, out: Path, write_report: Reporter) -> Finished:
    place = out.resolve()
    original = read_model(config.model.path)
    pictures = find_pictures(config.calibration.images) if config.calibration else []
    require_replaceable(place, [config_path, *_named_files(config), *pictures])
    with workspace(place) as folder:
        try:
            record, unseen = _build(config, original, pictures, folder)
            shortfall = _shortfall(config.target, record)
            write_report(folder, record, out, unseen, shortfall)
            if shortfall:
                raise CheckFailed(shortfall)
        except CheckFailed as failure:
            evidence = deliver_evidence(folder, place, str(failure))
            where = f"{quoted(out)} was not touched. The evidence is in {quoted(evidence)}."
            raise CheckFailed(f"{failure}\n{where}") from None
        record = replace(record, files=hashes(folder))
        (folder / paths.MANIFEST).write_text(record.to_json(), encoding="utf-8")
        require_replaceable(place)  # as it is now, after a run that may have been long
        return Finished(record, out, deliver(folder, place, paths.MANIFEST))


def _build(
    config: Config, original: onnx.ModelProto, pictures: list[Path], folder: Path
) -> tuple[Manifest, Sequence[Path]]:
    """Fills the folder. Gives its record, and the pictures that were held back."""
    target, calibration = config.target, config.calibration
    choice = choose(pictures, calibration.count, hold_back=target is not None) if calibration else None
    with working("Running and checking the stages"):
        prepared = run_stages(config, original, list(choice.calibration if choice else ()), folder)
    record = _write_models(config, prepared, folder)
    if not (preprocessing := prepared.preprocessing):
        return record, ()
    if calibration and choice:
        full_range = target is not None and preprocessing.apply == "graph"
        written = write_calibration(folder, choice, preprocessing, calibration.count, full_range=full_range)
        record = replace(record, calibration=written)
    if not target:
        return record, ()

    # These load SciPy and much else, which would take a plain change of size longer than its work does.
    from pipeline.host import write_host_code
    from pipeline.quantize.step import simulate_npu

    if choice:
        record = simulate_npu(folder, record, prepared, choice, target.tune)
        record = record.warned(write_scripts(folder, record))
    return record.warned(write_host_code(folder, record)), choice.unseen if choice else ()


def _named_files(config: Config) -> list[Path]:
    files = [config.model.path, *(edit.file for edit in config.edit if edit.file)]
    return files + ([config.calibration.images] if config.calibration else [])


def _write_models(config: Config, prepared: Prepared, folder: Path) -> Manifest:
    (folder / paths.MODEL).write_bytes(prepared.model.SerializeToString())
    if prepared.tail:
        (folder / paths.TAIL).write_bytes(prepared.tail.SerializeToString())
    inputs, outputs = describe(prepared.model, prepared.image)
    libraries = {library.__name__: library.__version__ for library in (onnx, onnxruntime, numpy, cv2)}
    return Manifest(
        versions={"prep": __version__, **libraries},
        source={"name": printable(config.model.path.name), "sha256": sha256(config.model.path)},
        inputs=inputs,
        outputs=outputs,
        stages=prepared.records,
        preprocessing=prepared.preprocessing,
        task=config.outputs.task,
        target=Target(config.target.board, config.target.quantization) if config.target else None,
        warnings=(*doubts(config), *prepared.warnings),
    )


def _shortfall(target: TargetSection | None, record: Manifest) -> str | None:
    if not (target and target.min_agreement is not None and record.accuracy):
        return None
    agreement = record.accuracy.delivered.agreement or 0
    if agreement >= target.min_agreement:
        return None
    finding = f"the {target.quantization} model's agreement with the float model is {agreement:.3f}"
    return " ".join(
        [f"target.min_agreement: {finding}, under {target.min_agreement:g}.", *record.accuracy.advice]
    )
