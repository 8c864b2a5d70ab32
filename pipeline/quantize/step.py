"""The part of a run that simulates the NPU: quantizes, tunes, writes those files and words what was lost."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.board.reference import write_reference
from pipeline.errors import quoted
from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.pictures.calibration.choose import Choice
from pipeline.pictures.calibration.write import Lazy, read_input
from pipeline.pictures.files import read_picture
from pipeline.quantize import quantize
from pipeline.stages.runner import Prepared
from pipeline.tasks import Detections, Reader, Result, doubt
from pipeline.tasks.results import CONFIDENT


def simulate_npu(
    folder: Path, record: Manifest, prepared: Prepared, choice: Choice, tune: bool | Literal["auto"]
) -> Manifest:
    preprocessing, target, written = record.preprocessing, record.target, record.calibration
    assert preprocessing and target and written

    def frame(path: Path) -> np.ndarray:
        picture = read_picture(path)
        return preprocessing.to_frame(picture if choice.unseen else np.ascontiguousarray(picture[:, ::-1]))

    unseen = choice.unseen or choice.calibration
    inputs = Lazy(unseen, lambda path: preprocessing.to_input(frame(path)))
    reader = Reader(record.task, preprocessing.network, prepared.tail) if record.task else None
    result = quantize(
        prepared.model,
        quantization=target.quantization,
        calibration=Lazy(
            [folder / paths.CALIBRATION / name for name in written.sources],
            lambda path: read_input(path, preprocessing),
        ),
        unseen=inputs,
        reader=reader,
        tune=tune,
        pixel_input=preprocessing.apply == "graph",
        hybrid="int16" in target.chip.quantizations,
    )
    (folder / paths.SIMULATION).write_bytes(result.sim.SerializeToString())
    if result.tuned:
        (folder / paths.TUNED).write_bytes(result.tuned.SerializeToString())
        (folder / paths.RANGES).write_text(json.dumps(result.ranges, indent=1) + "\n")
    record = replace(
        record,
        inputs=tuple(replace(port, encoding=result.encodings.get(port.name)) for port in record.inputs),
        outputs=tuple(replace(port, encoding=result.encodings.get(port.name)) for port in record.outputs),
        accuracy=result.accuracy,
    )
    found = _float_results(prepared, inputs, reader) if reader else []
    telling = [path for path, one in zip(unseen, found, strict=False) if _shows_something(one)] or unseen
    write_reference(folder, record, max(map(frame, telling), key=_colourfulness))
    return record.warned(_warnings(record, choice.unseen, doubt(found) if found else None))


def _shows_something(result: Result) -> bool:
    return not isinstance(result, Detections) or len(result.above(CONFIDENT).scores) > 0


def _colourfulness(frame: np.ndarray) -> float:
    """The board's test picture should be one that swapped channels change."""
    return float(np.abs(frame[..., 0].astype(np.int16) - frame[..., -1]).mean())


def _float_results(prepared: Prepared, inputs: Sequence[np.ndarray], reader: Reader) -> list[Result]:
    session = Session(prepared.model, optimise=True)
    return [reader.read(session({session.inputs[0]: tensor})) for tensor in inputs]


def _warnings(record: Manifest, unseen: Sequence[Path], little_found: str | None) -> Iterator[str]:
    if little_found:
        yield little_found
    if not unseen:
        yield (
            "calibration.images: with one picture, accuracy was measured on its mirror image and says little; "
            "give 50 or more."
        )
    accuracy, target = record.accuracy, record.target
    if not (accuracy and target and record.loses_accuracy):
        return
    score = accuracy.delivered
    if score.agreement is None:
        worst = max(score.errors, key=score.errors.__getitem__)
        finding = f"output {quoted(worst)} is off by {score.errors[worst]:.0%} of its size"
    else:
        finding = f"agreement with the float model is {score.agreement:.1%}"
    yield " ".join([f"ACCURACY IS LOST in {target.quantization}: {finding}.", *accuracy.advice])
