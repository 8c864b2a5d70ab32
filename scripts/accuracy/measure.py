"""The score error of each real model in uint8, by the scripts that take ranges and by KSNN's.

    python -m scripts.accuracy.measure --models DIR --coco DIR --keep build/accuracy

Models are tuned on coco/train and measured on coco/val. KSNN's route runs in acuitylite, where PREP_ACUITY_PYTHON
is set. With --checkout, the prep in that folder does the runs, so that two versions can be compared.
"""

import argparse
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import replace
from pathlib import Path

from pipeline.acuitylite import worker
from pipeline.acuitylite.inference import quantized_network
from pipeline.acuitylite.prepared import read_prepared
from pipeline.calibration.find import find_pictures
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Session, Tensors
from pipeline.inference.models import Models, Run, open_models
from pipeline.output import paths
from pipeline.pictures.files import read_picture
from pipeline.targets.chips import A311D_TIMING
from pipeline.targets.timing.estimate import estimate
from scripts.accuracy import cells
from scripts.accuracy.cases import CASES, Case
from scripts.benchmark import cost, prep_run

BY_KSNN = ("yolox_nano",)


@contextmanager
def by_ksnn(folder: Path) -> Iterator[Run]:
    """acuitylite on the model and the pictures that ksnn/convert.sh names, and with no ranges."""
    script, prepared = (folder / "ksnn/convert.sh").read_text(), read_prepared(folder)
    model, listing = (prepared.folder / name for name in re.findall(r'"\$\{here%/\*\}/(.*?)"', script))
    files = tuple(listing.read_text().split())
    with tempfile.TemporaryDirectory() as name:
        Path(name, paths.MODEL).symlink_to(model)
        Path(name, paths.CALIBRATION).symlink_to(listing.parent)
        conversion = replace(prepared.conversion, model="model.onnx", ranges=None, reverse=False, files=files)
        with quantized_network(replace(prepared, folder=Path(name), conversion=conversion)) as run:
            yield run


def results(models: Models, run: Run, photos: list[Path]) -> Iterator[Tensors]:
    """As they come out of the tail."""
    tail = Session(read_model(file)) if (file := models.folder / paths.TAIL).is_file() else None
    for photo in photos:
        outputs = run(models.input_for(read_picture(photo)))
        yield tail(outputs) if tail else outputs


def errors(case: Case, models: Models, run: Run, photos: list[Path]) -> str:
    pairs: cells.Pairs = zip(
        *(results(models, one, photos) for one in (models.runs["float"], run)), strict=True
    )
    keypoints = ""
    if case.has_keypoints:
        keypoints = f"{cells.keypoint_error(pairs := list(pairs)):.3f}"
    error = cells.score_error(pairs, case.scores)
    return f"{error.rms:.4f} | {error.mean:+.3f} | {keypoints}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, required=True, help="a folder; cases.py names its files")
    parser.add_argument("--coco", type=Path, required=True, help="holds train/images and val/images")
    parser.add_argument("--keep", type=Path, required=True, help="for the runs; one that is there is reused")
    parser.add_argument("--checkout", type=Path, default=Path.cwd())
    parser.add_argument("--no-task", nargs="+", choices=CASES, default=(), help="where the checkout lacks it")
    parser.add_argument("--only", nargs="+", choices=CASES, default=CASES)
    given = parser.parse_args()
    (keep := given.keep.resolve()).mkdir(parents=True, exist_ok=True)
    photos = find_pictures(given.coco / "val/images")

    print(
        "| Model | Score error | Mean change | 1 - keypoint similarity | Million cycles | Seconds | Peak MB |"
    )
    print("|---|---|---|---|---|---|---|")
    for name in given.only:
        case, folder, spent = CASES[name], keep / name, "|"
        if not folder.exists():
            sections = case.config(given.coco / "train/images", with_task=name not in given.no_task)
            command = prep_run(keep, name, given.models / f"{name}.onnx", sections)
            with chdir(given.checkout):
                took = cost(command)
            spent = f"{took.seconds:.0f} | {took.megabytes:.0f}"
        models = open_models(folder)
        cycles = (
            estimate(read_model(folder / read_prepared(folder).conversion.model), A311D_TIMING).cycles / 1e6
        )
        found = errors(case, models, models.runs["quantized"], photos)
        print(f"| {name} | {found} | {cycles:.2f} | {spent} |", flush=True)
        if name in BY_KSNN and os.environ.get(worker.NEW):
            with by_ksnn(folder) as run:
                print(f"| {name}, by KSNN's route | {errors(case, models, run, photos)} | | | |", flush=True)


if __name__ == "__main__":
    main()
