"""report.html, with its pictures and its worked example: one file that needs no network."""

import base64
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import jinja2
import numpy as np
import onnx

from pipeline.calibration.write import read_frame
from pipeline.errors import printable
from pipeline.graph.runtime import Session, Tensors
from pipeline.inference.raw import heat_maps
from pipeline.output import paths
from pipeline.output.manifest import Manifest, Port
from pipeline.pictures.files import encode, read_picture
from pipeline.portable.fit import Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.report import speed, wording
from pipeline.report.summary import findings, summary_of
from pipeline.tasks.decoder import Decoder, open_decoder

templates = jinja2.Environment(
    loader=jinja2.PackageLoader("pipeline.report"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
    lstrip_blocks=True,
)

_CALIBRATION_SHOWN = 12
_RESULTS_SHOWN = 3
_PIXEL = (230, 120, 40)  # an orange whose channels cannot be mistaken for each other


def write_report(
    folder: Path, manifest: Manifest, out: Path, unseen: Sequence[Path], failure: str | None
) -> None:
    page = templates.get_template("report.html").render(
        manifest=manifest,
        failure=failure,
        summary=summary_of(manifest, out),
        findings=list(findings(manifest))[::-1],
        wording=wording,
        timing=speed,
        steps=wording.next_steps(manifest, out),
        pixel=_worked_pixel(manifest),
        calibration=_calibration_pictures(folder, manifest),
        results=_results(folder, manifest, unseen),
    )
    (folder / paths.REPORT).write_text(page, encoding="utf-8")


@dataclass(frozen=True)
class Figure:
    url: str
    caption: str


@dataclass(frozen=True)
class PixelStep:
    what: str
    where: str
    values: tuple[str, ...]


def _worked_pixel(manifest: Manifest) -> list[PixelStep]:
    """One pixel from the camera to the network's first layer."""
    if not (preprocessing := manifest.preprocessing):
        return []
    frame = preprocessing.to_frame(
        np.full((preprocessing.frame.height, preprocessing.frame.width, 3), _PIXEL, np.uint8)
    )
    seen = preprocessing.seen(frame)
    placed = preprocessing.fit.placement(preprocessing.frame, preprocessing.network).placed
    pixel = seen[placed.top + placed.height // 2, placed.left + placed.width // 2].astype(float)
    pixel = np.broadcast_to(pixel[::-1] if preprocessing.color == "bgr" else pixel, len(preprocessing.mean))
    delivered = frame[frame.shape[0] // 2, frame.shape[1] // 2]
    where = {"graph": "in the graph", "toolkit": "by the toolkit's flags", "host": "by the host code"}[
        preprocessing.apply
    ]
    divided = pixel / preprocessing.divide_by
    steps = [
        (
            "An orange pixel",
            "the picture",
            preprocessing.input_color if len(delivered) == 1 else "rgb",
            delivered,
        ),
        ("In the network's channels", where, preprocessing.color, pixel),
        (f"Divided by {preprocessing.divide_by:g}", where, preprocessing.color, divided),
        (
            f"Less the mean {_numbers(preprocessing.mean)}",
            where,
            preprocessing.color,
            divided - preprocessing.mean,
        ),
        (
            f"Divided by the std {_numbers(preprocessing.std)}",
            where,
            preprocessing.color,
            preprocessing.normalise(pixel),
        ),
    ]
    if preprocessing.apply == "graph" and len(delivered) == 3:
        order = preprocessing.camera_color
        steps[0] = ("An orange pixel", "from the camera", order, delivered[:: 1 if order == "rgb" else -1])
    return [
        PixelStep(
            what,
            place,
            tuple(f"{name} {value:.4g}" for name, value in zip(_names(color), values, strict=True)),
        )
        for what, place, color, values in steps
    ]


def _names(color: str) -> Sequence[str]:
    return ["grey"] if color == "gray" else color.upper()


def _numbers(values: Iterable[float]) -> str:
    return ", ".join(f"{value:g}" for value in values)


def _calibration_pictures(folder: Path, manifest: Manifest) -> list[Figure]:
    """The written files themselves, taken through the graph's fit."""
    if not (manifest.calibration and (preprocessing := manifest.preprocessing)):
        return []
    return [
        Figure(
            _url(_seen(read_frame(folder / paths.CALIBRATION / name, preprocessing), preprocessing), 240),
            source,
        )
        for name, source in islice(manifest.calibration.sources.items(), _CALIBRATION_SHOWN)
    ]


def _results(folder: Path, manifest: Manifest, unseen: Sequence[Path]) -> list[tuple[str, Figure, Figure]]:
    """For a few pictures: its name, the float result and the quantized one."""
    if not (manifest.accuracy and (preprocessing := manifest.preprocessing)):
        return []
    sessions = [Session(onnx.load(folder / name)) for name in (paths.MODEL, paths.SIMULATION)]
    decoder = open_decoder(folder, manifest)
    decoder = decoder and replace(decoder, least_score=decoder.task.least_shown)
    rows = []
    for path in unseen[:_RESULTS_SHOWN]:
        frame = preprocessing.to_frame(read_picture(path))
        outputs = [session({manifest.inputs[0].name: preprocessing.to_input(frame)}) for session in sessions]
        if decoder:
            first, second = (_drawn(_seen(frame, preprocessing), decoder, values) for values in outputs)
        else:
            first, second = _maps(manifest.outputs[0], outputs, preprocessing.network)
        rows.append((printable(path.name), first, second))
    return rows


def _drawn(picture: np.ndarray, decoder: Decoder, outputs: Tensors) -> Figure:
    canvas, result = np.broadcast_to(picture, (*picture.shape[:2], 3)).copy(), decoder(outputs)
    decoder.task.draw(canvas, result, decoder.names)
    return Figure(_url(canvas, 640), decoder.task.describe(result, decoder.names))


def _maps(port: Port, outputs: Sequence[Tensors], network: Size) -> list[Figure]:
    what = "largest channel" if port.layout else "values"
    return [Figure(_url(one, 640), f"{what} of {port.name}") for one in heat_maps(port, outputs, network)]


def _seen(frame: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    return np.clip(np.rint(preprocessing.seen(frame)), 0, 255).astype(np.uint8)


def _url(picture: np.ndarray, longest: int) -> str:
    if (scale := longest / max(picture.shape[:2])) < 1:
        size = [max(1, round(side * scale)) for side in picture.shape[1::-1]]
        picture = np.atleast_3d(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))
    return "data:image/jpeg;base64," + base64.b64encode(encode(picture, ".jpg")).decode()
