"""The test case in `board/`: one picture, the input bytes for it, and what the NPU should give."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.ports import static
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Manifest, Port
from pipeline.pictures.files import encode, read_picture
from pipeline.portable.preprocessing import Preprocessing
from pipeline.targets.encoding import Encoding


@dataclass(frozen=True)
class Case:
    preprocessing: Preprocessing
    encoding: Encoding  # of the input
    frame: np.ndarray
    stored: np.ndarray  # the input tensor, as input0.bin holds it


class FlatSession:
    """One of the folder's models, from the input's values to each output's, flat."""

    def __init__(self, model: onnx.ModelProto) -> None:
        try:
            self._session = Session(model)
        except DoesNotRun as error:
            raise Refused(f"a model in the folder does not run ({error}); {AGAIN}") from None

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        outputs = self._session({self._session.inputs[0]: values})
        return [output.astype(np.float32).ravel() for output in outputs.values()]


def lengths(port: Port) -> tuple[int, ...]:
    """The shape of a port of a model for the board, which has no free axis."""
    return static(port.shape) or ()


def write_reference(folder: Path, manifest: Manifest, frames: Iterable[np.ndarray]) -> None:
    """Takes the most colourful of the frames, so that swapped channels change the outputs."""
    frame = max(frames, key=lambda frame: np.abs(frame[..., 0].astype(np.int16) - frame[..., -1]).mean())
    preprocessing, encoding = _input_of(folder, manifest)
    stored = encoding.quantize(preprocessing.to_input(frame))
    (folder / paths.TEST_INPUT).parent.mkdir(exist_ok=True)
    (folder / paths.TEST_INPUT).write_bytes(stored.tobytes())
    (folder / paths.TEST_PICTURE).write_bytes(encode(frame))
    outputs = FlatSession(read_model(folder / paths.SIMULATION))(encoding.dequantize(stored))
    for index, (port, values) in enumerate(zip(manifest.outputs, outputs, strict=True)):
        np.save(folder / paths.EXPECTED.format(index), values.reshape(lengths(port)))


def read_case(folder: Path, manifest: Manifest) -> Case:
    preprocessing, encoding = _input_of(folder, manifest)
    frame = read_picture(folder / paths.TEST_PICTURE)[..., : preprocessing.input_channels]
    stored = encoding.quantize(preprocessing.to_input(frame))
    if (
        stored.shape != lengths(manifest.inputs[0])
        or stored.tobytes() != (folder / paths.TEST_INPUT).read_bytes()
    ):
        raise Refused(
            f"{quoted(folder / paths.TEST_INPUT)} is no longer the input for {paths.TEST_PICTURE}; {AGAIN}"
        )
    return Case(preprocessing, encoding, frame, stored)


def _input_of(folder: Path, manifest: Manifest) -> tuple[Preprocessing, Encoding]:
    encoding = manifest.inputs[0].encoding if manifest.inputs else None
    if manifest.preprocessing is None or encoding is None:
        raise Refused(
            f"{quoted(folder)} holds no simulation of the NPU; add [target] and [calibration] to the config, "
            f"and {AGAIN}"
        )
    return manifest.preprocessing, encoding
