"""`prep eval` without labels: how far an output folder's quantized models agree with its float model."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import progress
from pipeline.calibration.find import passed_over, pictures_in, videos_in
from pipeline.calibration.write import Lazy, read_input
from pipeline.errors import Refused, and_more, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Tensors
from pipeline.inference.doubts import Doubts, caps_in, warnings_for
from pipeline.inference.models import Asked, Models, Run
from pipeline.inference.toolkits import with_toolkits
from pipeline.output import paths
from pipeline.output.losses import LINE, Standing, by_measures, figures
from pipeline.output.manifest import AGAIN, Score
from pipeline.pictures.files import has_unknown_depth, read_picture
from pipeline.quantize.parallel import each
from pipeline.quantize.score import Judge
from pipeline.tasks.task import LEAST_SCORE

_KEY = "DATA"


@dataclass(frozen=True)
class Compared:
    models: Models
    scores: dict[str, Score]  # by model, without the float one
    metric: str | None
    steadier_metric: str | None
    pictures: int
    calibrated_on: int  # of those pictures
    notes: list[str]
    warnings: list[str]


@dataclass(frozen=True)
class _Seen:
    """What one picture shows before any quantized model runs."""

    result: Any  # the float model's; None without a task
    doubts: Doubts
    was_calibrated_on: bool


def compare_on(models: Models, place: Path, asked: Asked, *, acuitylite: bool, tflite: bool) -> Compared:
    if not models.manifest.accuracy:
        raise Refused(
            f"{quoted(models.folder)} holds no simulation of the NPU, so without labels there is nothing to "
            f"compare; add [target] and [calibration] to the config, and {AGAIN}"
        )
    models = models.decoding_with(asked, usual_score=LEAST_SCORE)
    with (
        pictures_in(place, _KEY) as files,
        with_toolkits(models, acuitylite=acuitylite, tflite=tflite) as models,
    ):
        seen = _in_float(models, files)
        scores = _scores(models, files)

    task = models.decoder.task if models.decoder else None
    notes = [
        "No labels were read, so the figures say how alike the models are, and not whether they are right."
    ]
    if videos_in(place):
        notes.append("The pictures are evenly spread frames of the video.")
    warnings = [*models.warnings, *passed_over(place, _KEY)]
    warnings += warnings_for((one.doubts for one in seen), _KEY, models.max_results)
    if known := [quoted(one.doubts.file.name) for one in seen if one.was_calibrated_on]:
        warnings.append(
            f"{_KEY}: the model was calibrated on {len(known)} of the {len(seen)} pictures, such as {known[0]}, "
            "so the figures may be too good; give pictures that are not in calibration.images"
        )
    if task and (too_little := task.too_little([one.result for one in seen])):
        warnings.append(
            f"{_KEY}: the float model {too_little} in these pictures, so the agreement says little; give "
            "pictures that show what the model is for"
        )
    steadier = task.steadier[0] if task and task.steadier else None
    warnings += _losses(models, scores, steadier)
    return Compared(
        models, scores, task.metric if task else None, steadier, len(seen), len(known), notes, warnings
    )


def _in_float(models: Models, files: Sequence[Path]) -> list[_Seen]:
    """A picture was calibrated on if it gives the same input as a calibration file, whatever its name."""
    record = models.manifest.calibration
    written = (models.folder / paths.CALIBRATION / name for name in (record.sources if record else ()))
    calibrated = {_digest(read_input(file, models.preprocessing)) for file in written if file.is_file()}

    def look(file: Path) -> _Seen:
        picture = read_picture(file)
        values = models.input_for(picture)
        result = models.decoder(models.runs["float"](values)) if models.decoder else None
        doubts = Doubts(file, caps_in([result]), has_unknown_depth(file, picture))
        return _Seen(result, doubts, _digest(values) in calibrated)

    return list(progress.track(each(look, files), "Reading pictures", len(files)))


def _digest(values: np.ndarray) -> bytes:
    return hashlib.sha256(values.tobytes()).digest()


def _scores(models: Models, files: Sequence[Path]) -> dict[str, Score]:
    port, tail = models.manifest.inputs[0], models.folder / paths.TAIL

    def by_name(run: Run) -> Callable[[Tensors], Tensors]:
        return lambda feed: run(feed[port.name])

    judge = Judge(
        read_model(models.folder / paths.MODEL),
        Lazy(files, lambda file: models.input_for(read_picture(file)).astype(port.dtype, copy=False)),
        models.decoder,
        read_model(tail) if tail.is_file() else None,
    )
    runs = {name: by_name(run) for name, run in models.runs.items() if name != "float"}
    return dict(
        zip(runs, judge.scores_of(lambda: list(runs.values()), (), "Running the pictures"), strict=True)
    )


def _losses(models: Models, scores: dict[str, Score], steadier_metric: str | None) -> Iterator[str]:
    titles = dict(zip(models.runs, models.titles, strict=True))
    for name, score in scores.items():
        if (found := by_measures(score)) is not Standing.HOLDS:
            yield (
                f"{titles[name]}: accuracy {'is' if found is Standing.LOST else 'may be'} lost, with "
                f"{figures(score, steadier_metric)}; the line is {LINE:.0%}"
            )
        if score.lost:
            yield f"{titles[name]}: {and_more(score.lost)}"
