"""prep's Python interface: run a config, and predict with the folder that it wrote. See docs/python.md."""

import json
import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from pipeline import __version__, progress
from pipeline.commands import run as _command
from pipeline.config.read import read_config
from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.inference.models import Asked, Models, open_models
from pipeline.output.manifest import AGAIN
from pipeline.report.html import write_report

__all__ = ["CheckFailed", "Model", "Refused", "Result", "__version__", "open", "run"]

_Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Result:
    folder: Path
    verdict: Literal["ok", "doubts", "accuracy-lost"]
    manifest: dict[str, Any]  # what the folder's manifest.json holds


def run(
    config: _Place, *, out: _Place | None = None, model: _Place | None = None, images: _Place | None = None
) -> Result:
    """Does what `prep run` does, and prints nothing.

    It raises `Refused` where that command exits with 2, and `CheckFailed` where it exits with 1.
    """
    path = Path(config)
    with progress.silent():
        settings = read_config(
            path, model=Path(model) if model else None, images=Path(images) if images else None
        )
        finished = _command.run(settings, path, Path(out or Path("build", path.stem)), write_report)
    assert finished.manifest.verdict
    return Result(finished.out, finished.manifest.verdict, json.loads(finished.manifest.to_json()))


class Model:
    """An output folder that is ready to predict. `open` makes one."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self.warnings: tuple[str, ...] = (
            models.warnings
        )  # those that `prep try` prints, with the run's doubts

    def predict(self, picture: np.ndarray) -> list[dict[str, Any]]:
        """Returns the results for one picture of BGR bytes, as `cv2.imread` gives it, in that picture's pixels."""
        is_picture = isinstance(picture, np.ndarray) and picture.dtype == np.uint8 and picture.size > 0
        if not (is_picture and picture.shape[2:] == (3,)):
            raise Refused(
                "the picture is no uint8 array of height x width x 3; give BGR pixels, as cv2.imread does"
            )
        rgb = np.ascontiguousarray(picture[..., ::-1])
        decoder, (result,) = self._models.decoder, self._models.results(rgb).values()
        assert decoder
        return [dict(record) for record in decoder.task.records(result, decoder.names)]


def open(
    folder: _Place,
    *,
    quantized: bool = True,
    score: float | None = None,
    iou: float | None = None,
    max_results: int | None = None,
) -> Model:
    """Opens an output folder. It predicts as the simulated NPU does, or in float if it has no simulation.

    With `quantized=False` it predicts in float. The other arguments are the flags of `prep try`.
    """
    for name, value in (("score", score), ("iou", iou)):
        if value is not None and not 0 <= value <= 1:
            raise Refused(f"{value} is out of range; give a number from 0 to 1", key=name)
    if max_results is not None and max_results < 1:
        raise Refused(f"{max_results} is out of range; give 1 or more", key="max_results")
    with progress.silent():
        models = open_models(Path(folder)).decoding_with(Asked(score, iou, max_results))
    if not models.decoder:
        raise Refused(f"{quoted(folder)} has no task, so it gives no results; set outputs.task, and {AGAIN}")
    chosen = "quantized" if quantized and "quantized" in models.runs else "float"
    return Model(replace(models, runs={chosen: models.runs[chosen]}))
