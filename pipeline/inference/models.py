"""The float model and the simulation of an output folder, with the way from a picture to them and back."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output import paths
from pipeline.output.folder import changed_files, gate_warning
from pipeline.output.manifest import AGAIN, Manifest
from pipeline.portable.boxes import Detections
from pipeline.portable.fit import PixelMap, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.stored.older import open_manifest, with_form
from pipeline.tasks.decoder import Decoder, open_decoder
from pipeline.verify.samples import noise_picture

Run = Callable[[np.ndarray], Tensors]  # from the input of model.onnx to its outputs

USUAL_MAX_RESULTS = 1000  # a PC has time for more detections than the board's programs keep


class Asked(NamedTuple):
    """Holds the user's --score, --iou and --max-results. Each is None where the flag was not given."""

    score: float | None = None
    iou: float | None = None
    max_results: int | None = None


class Thresholds(NamedTuple):
    score: float
    iou: float | None  # None where no NMS is done


@dataclass(frozen=True)
class Models:
    folder: Path
    manifest: Manifest
    preprocessing: Preprocessing
    decoder: Decoder | None
    runs: dict[str, Run]  # "float", and "quantized" where the folder has a simulation
    warnings: tuple[str, ...]
    thresholds: Thresholds | None = None  # set by `decoding_with`, where the results are detections

    @property
    def quantization(self) -> str | None:
        target = self.manifest.target
        return target.quantization if target and "quantized" in self.runs else None

    @property
    def titles(self) -> list[str]:
        """What people are told that each run is."""
        places = {"quantized": "simulated", "acuitylite": "in acuitylite", "tflite": "in LiteRT"}
        return [
            f"{self.manifest.number_format}, {places[name]}" if name in places else name for name in self.runs
        ]

    @property
    def max_results(self) -> int | None:
        """Returns how many detections are kept of one picture, or None where the results are not detections."""
        return self.decoder.most_results if self.decoder and self.thresholds else None

    @property
    def settings(self) -> dict[str, object]:
        """What the JSON of both commands says of how the results came about."""
        score, iou = self.thresholds or (None, None)
        return {
            "task": self.manifest.task,
            "quantization": self.quantization,
            "score": score,
            "iou": iou,
            "max_results": self.max_results,
        }

    def input_for(self, picture: np.ndarray) -> np.ndarray:
        """The picture becomes a camera frame first, as at run time."""
        return self.preprocessing.to_input(self.preprocessing.to_frame(picture))

    def way_back(self, picture: np.ndarray) -> PixelMap:
        return self.preprocessing.way_back(Size(*picture.shape[:2]))

    def outputs(self, picture: np.ndarray) -> dict[str, Tensors]:
        values = self.input_for(picture)
        return {name: run(values) for name, run in self.runs.items()}

    def results(self, picture: np.ndarray) -> dict[str, Any]:
        """Each model's result, in the picture's pixels and clipped to it. The folder must have a task."""
        assert self.decoder
        decode, way_back = self.decoder, self.way_back(picture)
        outputs = self.outputs(picture)
        return {name: decode.task.moved(decode(values), way_back) for name, values in outputs.items()}

    def sample_outputs(self) -> Tensors:
        """The float model's for some input, which show what kind of result it gives."""
        return self.runs["float"](self.input_for(noise_picture(self.preprocessing.frame, 0)))

    def decoding_with(self, asked: Asked, usual_score: float | None = None) -> "Models":
        """With the user's thresholds. The usual score is by default the one from which the task shows results."""
        decoder, thresholds, (score, iou, max_results) = self.decoder, None, asked
        if decoder and isinstance(decoder(self.sample_outputs()), Detections):
            least = next(one for one in (score, usual_score, decoder.task.least_shown) if one is not None)
            decoder = replace(
                decoder, least_score=least, iou=iou, most_results=max_results or USUAL_MAX_RESULTS
            )
            thresholds = Thresholds(least, decoder.nms_iou)
        warnings = list(self.warnings)
        for flag, value in (("--score", score), ("--max-results", max_results)):
            if value is not None and not thresholds:
                warnings.append(f"{flag} changes nothing, since this model's results are not detections")
        if iou is not None and not (thresholds and thresholds.iou is not None):
            warnings.append("--iou changes nothing, since this model's results need no NMS")
        return replace(self, decoder=decoder, thresholds=thresholds, warnings=tuple(warnings))


def open_models(folder: Path) -> Models:
    """Reads nothing outside the folder, and runs no code from it."""
    manifest = open_manifest(folder)
    if not (preprocessing := manifest.preprocessing):
        raise Refused(
            f"{quoted(folder)} does not say how a picture becomes the model's input; give the config "
            f"[preprocess] and a fixed size in [input], and {AGAIN}"
        )
    if len(manifest.inputs) != 1:
        raise Refused(
            f"the model in {quoted(folder)} has {len(manifest.inputs)} inputs, and a picture feeds only one; "
            "export it with the others as constants"
        )
    files = {"float": paths.MODEL} | ({"quantized": paths.SIMULATION} if manifest.accuracy else {})
    needed = [*files.values(), *{paths.TAIL} & manifest.files.keys()]
    for name in needed:
        if not (folder / name).is_file():
            raise Refused(f"{quoted(folder / name)} is missing; {AGAIN}")
    runs = {name: _loaded(folder / file, manifest.inputs[0].dtype) for name, file in files.items()}
    decoder = open_decoder(folder, with_form(folder, manifest))
    warnings = [*gate_warning(folder, manifest), *changed_files(folder, manifest, needed)]
    warnings += (f"`prep run` had a doubt: {doubt}" for doubt in manifest.doubts)
    if not manifest.accuracy:
        warnings.append(
            f"{quoted(folder)} holds no simulation of the NPU, so only the float model ran; add [target] and "
            f"[calibration] to the config, and {AGAIN}"
        )
    return Models(folder, manifest, preprocessing, decoder, runs, tuple(warnings))


def _loaded(file: Path, dtype: str) -> Run:
    def refusal(error: DoesNotRun) -> Refused:
        return Refused(f"{quoted(file)} does not run ({error}); {AGAIN}")

    try:
        session = Session(read_model(file), optimise=file.name == paths.MODEL)
    except DoesNotRun as error:
        raise refusal(error) from None

    def run(values: np.ndarray) -> Tensors:
        try:
            return session({session.inputs[0]: values.astype(dtype, copy=False)})
        except DoesNotRun as error:
            raise refusal(error) from None

    return run
