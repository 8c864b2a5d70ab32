"""`prep run`, from the config to the finished output folder. `_build` is the whole flow."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx

from pipeline.calibration.choose import Choice, choose
from pipeline.calibration.find import passed_over, pictures_in
from pipeline.calibration.frames import USUAL_FRAMES
from pipeline.calibration.write import write_calibration
from pipeline.commands.staged import run_stages, write_models
from pipeline.config.schema import Config
from pipeline.errors import CheckFailed, quoted
from pipeline.graph.model_file import read_model
from pipeline.output import paths
from pipeline.output.folder import (
    deliver,
    deliver_evidence,
    failed_place,
    hashes,
    require_replaceable,
)
from pipeline.output.manifest import Manifest
from pipeline.output.staging import workspace
from pipeline.output.verdict import concluded
from pipeline.progress import working
from pipeline.tasks.scorer import load_scorer

# Takes the folder being built, its manifest, its name to be, the pictures held back, and what failed, if anything.
Reporter = Callable[[Path, Manifest, Path, Sequence[Path], str | None], None]


@dataclass(frozen=True)
class Finished:
    manifest: Manifest
    out: Path
    kept: Path | None  # where the old folder went, if it held files that no run wrote


class GateFailed(CheckFailed):
    """A gate of [target] did not hold. The run is whole, so `finished` has its figures and its `.failed` folder."""

    def __init__(self, message: str, finished: Finished) -> None:
        super().__init__(message)
        self.finished = finished


def run(config: Config, config_path: Path, out: Path, write_report: Reporter) -> Finished:
    """Builds the folder beside `out`, and swaps it in only if every check holds."""
    place = out.resolve()
    original = read_model(config.model.path)
    with pictures_of(config) as pictures, ExitStack() as scratch:
        require_replaceable(place, [config_path, *config.named_files, *pictures])
        choice = choice_of(config, original, pictures, scratch)
        raised: list[str] = []  # the stages' doubts, which may explain a failure
        with workspace(place) as folder:
            try:
                manifest = _build(config, original, choice, folder, raised, config_path.stem)
                manifest = concluded(
                    manifest,
                    has_calibration=config.calibration is not None,
                    has_scorer=config.outputs.scorer is not None,
                    min_agreement=config.target.min_agreement if config.target else None,
                    min_fps=config.target.min_fps if config.target else None,
                )
                name = _failed_name(out) if manifest.failure else out
                write_report(folder, manifest, name, choice.unseen if choice else (), manifest.failure)
            except CheckFailed as failure:
                raise CheckFailed(_leave_evidence(folder, out, str(failure), raised)) from None
            manifest = replace(manifest, files=hashes(folder))
            (folder / paths.MANIFEST).write_text(manifest.to_json(), encoding="utf-8")
            if manifest.failure:
                message = _leave_evidence(folder, out, manifest.failure, raised)
                raise GateFailed(message, Finished(manifest, name, None))
            require_replaceable(place)  # as it is now, after a run that may have been long
            return Finished(manifest, out, deliver(folder, place, paths.MANIFEST))


def pictures_of(config: Config) -> AbstractContextManager[list[Path]]:
    if not (calibration := config.calibration):
        return nullcontext([])
    return pictures_in(calibration.images, most_frames=max(USUAL_FRAMES, 2 * calibration.count))


def choice_of(
    config: Config, model: onnx.ModelProto, pictures: list[Path], scratch: ExitStack
) -> Choice | None:
    """Chooses among the pictures, or among the crops of `calibration.crops_by`, which last as long as `scratch`."""
    if not (calibration := config.calibration):
        return None
    choose_among = partial(choose, count=calibration.count, hold_back=config.target is not None)
    if not calibration.crops_by:
        return choose_among(pictures)
    from pipeline.inference.calibration_crops import save_crops

    crops = save_crops(
        config, model, pictures, Path(scratch.enter_context(TemporaryDirectory(prefix="prep-crops-")))
    )
    choice = choose_among(crops.files)
    return replace(choice, notes=(*choice.notes, crops.note), doubts=crops.doubts)


def _failed_name(out: Path) -> Path:
    """Returns the `.failed` folder's path, relative like `out` unless that is a link or has no name."""
    place = failed_place(out.resolve())
    return failed_place(out) if failed_place(out).resolve() == place else place


def _leave_evidence(folder: Path, out: Path, failure: str, doubts: Sequence[str]) -> str:
    """Moves the folder to its `.failed` place, and returns the message for standard error."""
    found = "\n".join([failure, *(f"Doubt: {doubt}" for doubt in doubts)])
    evidence = deliver_evidence(folder, out.resolve(), found)
    return f"{found}\n{quoted(out)} was not touched. The evidence is in {quoted(evidence)}."


def _build(
    config: Config,
    original: onnx.ModelProto,
    choice: Choice | None,
    folder: Path,
    raised: list[str],
    name: str,
) -> Manifest:
    """Fills the folder, and returns its manifest. `name` is that of the board's library."""
    target, calibration = config.target, config.calibration
    scorer = load_scorer(*config.outputs.scorer) if config.outputs.scorer and target and calibration else None

    with working("Running and checking the stages"):
        state, chain = run_stages(config, original, choice.calibration if choice else (), folder, raised)
    manifest = write_models(state, chain, folder)
    if calibration and choice:
        manifest = manifest.warned(passed_over(calibration.images)).doubted(choice.doubts)
    if not (preprocessing := manifest.preprocessing):
        return _timed(config, state.model, manifest, folder)

    if calibration and choice:
        full_range = target is not None and preprocessing.apply == "graph"
        written = write_calibration(folder, choice, preprocessing, calibration.count, full_range=full_range)
        manifest = replace(manifest, calibration=written)
    if not target:
        return manifest

    # These load SciPy, which would take a plain change of size longer than its work does.
    from pipeline.commands.to_board import quantize_and_write
    from pipeline.host import write_host_code

    if choice:
        manifest = quantize_and_write(state.model, state.tail, manifest, choice, target, scorer, folder)
    manifest = _timed(config, state.model, manifest, folder)
    return manifest.warned(write_host_code(folder, manifest, name))


def _timed(config: Config, model: onnx.ModelProto, manifest: Manifest, folder: Path) -> Manifest:
    if not config.target:
        return manifest
    from pipeline.commands import timing

    speed = timing.of_run(
        folder, model, config.target, manifest.accuracy, is_cut_fast=config.outputs.cut == "fast"
    )
    return replace(manifest, speed=speed)
