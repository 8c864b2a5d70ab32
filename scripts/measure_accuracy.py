"""Scores an output folder of `prep run` on photos: in float, with plain quantization, and tuned.

    python -m scripts.measure_accuracy OUT --images coco/val/images --labels coco/val/labels [--acuitylite]

Each photo becomes a camera frame, as at run time. With labels (a text file a photo, with `class cx cy w h` in
fractions), a detector gets its COCO AP from pycocotools. Every model gets its agreement with the float one.
"""

import argparse
import contextlib
import io
import json
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import onnx
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from pipeline.errors import CheckFailed, Refused
from pipeline.graph.runtime import Session, Tensors
from pipeline.output import paths
from pipeline.pictures.calibration.find import find_pictures
from pipeline.pictures.calibration.write import Lazy, read_input
from pipeline.pictures.files import read_picture
from pipeline.pictures.fit import Size
from pipeline.pictures.preprocessing import Preprocessing
from pipeline.progress import track
from pipeline.quantize.absorb import absorb
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.parallel import each
from pipeline.quantize.simulate import simulation
from pipeline.targets.acuity.lite.prepared import PreparedFolder, read_prepared
from pipeline.tasks.boxes import Detections
from pipeline.tasks.decoder import open_decoder
from scripts.acuity_inference import quantized_outputs

LEAST_SCORE = 0.01


@dataclass(frozen=True)
class Variant:
    name: str
    file: str
    ranges: bool = False  # whether ranges.json takes the place of the toolkit's own


VARIANTS = {
    "plain": Variant("plain", paths.MODEL),
    "tuned": Variant("tuned", paths.TUNED, ranges=True),
    "ksnn": Variant("tuned, without ranges.json", paths.TUNED),
}


def run(session: Session, inputs: Sequence[np.ndarray]) -> Iterator[Tensors]:
    return each(lambda values: session({session.inputs[0]: values}), inputs)


def simulated(prepared: PreparedFolder, variant: Variant, inputs: Sequence[np.ndarray]) -> Iterator[Tensors]:
    if variant.ranges:
        return run(Session(onnx.load(prepared.folder / paths.SIMULATION)), inputs)
    preprocessing, conversion = prepared.preprocessing, prepared.conversion
    pictures = Lazy(
        [prepared.file(line) for line in conversion.files], lambda path: read_input(path, preprocessing)
    )
    network = Network(absorb(onnx.load(prepared.folder / variant.file)))
    min_max = observe(network, pictures, pixel_input=preprocessing.apply == "graph")
    ranges = toolkit_ranges(network, min_max, conversion.target.quantization)
    return run(Session(simulation(network, ranges)), inputs)


def in_acuitylite(
    prepared: PreparedFolder, variant: Variant, inputs: Sequence[np.ndarray]
) -> Iterator[Tensors]:
    with tempfile.TemporaryDirectory() as scratch:
        if not variant.ranges:  # a folder that holds this model as if it were not tuned
            (folder := Path(scratch, "out")).mkdir()
            (folder / paths.MODEL).symlink_to(prepared.folder / variant.file)
            (folder / paths.DATASET).parent.symlink_to((prepared.folder / paths.DATASET).parent)
            prepared = replace(prepared, folder=folder, conversion=replace(prepared.conversion, tuned=False))
        yield from quantized_outputs(prepared, inputs)


def coco_ap(
    results: Sequence[object], photos: Sequence[Path], labels: Path, preprocessing: Preprocessing
) -> float:
    """AP at IoU 0.50 to 0.95, in points."""
    truths: list[dict[str, object]] = []
    found = []
    for number, (photo, result) in enumerate(zip(photos, results, strict=True)):
        assert isinstance(result, Detections), "--labels is for detectors"
        size = Size(*read_picture(photo).shape[:2])
        sides = np.array([size.width, size.height] * 2)
        file = labels / f"{photo.stem}.txt"
        for row in np.array(file.read_text().split() if file.exists() else [], float).reshape(-1, 5):
            x, y, width, height = row[1:] * sides
            box = {
                "bbox": [x - width / 2, y - height / 2, width, height],
                "area": width * height,
                "iscrowd": 0,
            }
            truths.append({"id": len(truths) + 1, "image_id": number, "category_id": int(row[0]), **box})
        boxes = np.clip(preprocessing.boxes_back(result.boxes, size), 0, sides)
        for corners, score, kind in zip(boxes, result.scores, result.classes, strict=True):
            found.append([number, *corners[:2], *(corners[2:] - corners[:2]), score, kind])
    if not found:
        return 0.0
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO()
        truth.dataset = {
            "info": {},
            "images": [{"id": number} for number in range(len(photos))],
            "categories": [{"id": kind} for kind in {entry["category_id"] for entry in truths}],
            "annotations": truths,
        }
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(np.array(found)), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return float(100 * evaluation.stats[0])


def measure(
    folder: Path, images: Path, labels: Path | None, variants: Sequence[str], *, acuitylite: bool
) -> list[dict[str, str | float]]:
    """A row for the float model, and one for each variant that the folder has, in each place that it runs."""
    prepared, photos = read_prepared(folder), find_pictures(images)
    preprocessing = prepared.preprocessing
    inputs = Lazy(photos, lambda path: preprocessing.to_input(preprocessing.to_frame(read_picture(path))))
    if not (opened := open_decoder(folder, prepared.manifest, islice(inputs, 8))):
        raise Refused("the folder has no task to score; set outputs.task")
    decoder, task = replace(opened, least_score=LEAST_SCORE), opened.task

    def read(outputs: Iterator[Tensors], name: str) -> list[object]:
        return [decoder(values) for _, values in zip(track(photos, name), outputs, strict=True)]

    floats = read(run(Session(onnx.load(folder / paths.MODEL), optimise=True), inputs), "float")
    results = {("float", "onnxruntime"): floats}
    places = {"simulation": simulated} | ({"acuitylite": in_acuitylite} if acuitylite else {})
    for variant in (VARIANTS[key] for key in variants if (folder / VARIANTS[key].file).exists()):
        for place, outputs in places.items():
            results[variant.name, place] = read(
                outputs(prepared, variant, inputs), f"{variant.name}, {place}"
            )

    rows: list[dict[str, str | float]] = []
    for (name, place), got in results.items():
        rows.append(
            {"model": name, "run in": place, task.metric: round(100 * task.agreement(floats, got), 1)}
        )
        if labels:
            rows[-1]["COCO AP"] = round(coco_ap(got, photos, labels, preprocessing), 2)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path, metavar="OUT")
    parser.add_argument("--images", type=Path, required=True, help="photos that calibration did not see")
    parser.add_argument("--labels", type=Path, help="their boxes")
    parser.add_argument("--variants", nargs="*", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--acuitylite", action="store_true", help="also run there; needs PREP_ACUITY_PYTHON")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    try:
        rows = measure(given.folder, given.images, given.labels, given.variants, acuitylite=given.acuitylite)
    except (Refused, CheckFailed) as error:
        parser.error(str(error))
    if given.json:
        print(json.dumps(rows, indent=2))
        return
    for cells in (rows[0].keys(), ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print("|", " | ".join(map(str, cells)), "|")


if __name__ == "__main__":
    main()
