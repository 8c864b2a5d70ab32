"""The float model and the simulation of an output folder, with the way from a picture to them and back."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output import paths
from pipeline.output.folder import changed_files
from pipeline.output.manifest import AGAIN, Manifest, read_manifest
from pipeline.pictures.calibration.write import read_input
from pipeline.pictures.fit import PixelMap, Size
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.tasks.decoder import Decoder, open_decoder
from pipeline.verify.samples import noise_picture

Run = Callable[[np.ndarray], Tensors]  # from the input of model.onnx to its outputs

_SAMPLES = 8  # from which the form of an older folder's outputs is decided


@dataclass(frozen=True)
class Models:
    folder: Path
    manifest: Manifest
    preprocessing: Preprocessing
    decoder: Decoder | None
    runs: dict[str, Run]  # "float", and "quantized" where the folder has a simulation
    warnings: tuple[str, ...]

    @property
    def quantization(self) -> str | None:
        target = self.manifest.target
        return target.quantization if target and "quantized" in self.runs else None

    @property
    def titles(self) -> list[str]:
        """What people are told that each run is."""
        return [f"{self.quantization}, simulated" if name == "quantized" else name for name in self.runs]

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

    def decoding_with(self, least_score: float, iou: float | None) -> "Models":
        assert self.decoder
        idle = iou is not None and self.decoder.nms_iou is None
        warnings = ["--iou changes nothing, since this model's results need no NMS"] if idle else []
        decoder = replace(self.decoder, least_score=least_score, iou=iou)
        return replace(self, decoder=decoder, warnings=(*self.warnings, *warnings))


def open_models(folder: Path) -> Models:
    """Reads nothing outside the folder, and runs no code from it."""
    manifest = read_manifest(folder)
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
    decoder = open_decoder(folder, manifest, _samples(folder, manifest, preprocessing))
    warnings = changed_files(folder, manifest, needed)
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


def _samples(folder: Path, manifest: Manifest, preprocessing: Preprocessing) -> Iterator[np.ndarray]:
    """Not the user's pictures, so that one picture's result does not depend on the others."""
    names = manifest.calibration.sources if manifest.calibration else ()
    files = [file for name in names if (file := folder / paths.CALIBRATION / name).is_file()]
    for file in files[:_SAMPLES]:
        yield read_input(file, preprocessing)
    if not files:
        yield preprocessing.to_input(preprocessing.to_frame(noise_picture(preprocessing.frame, 0)))
