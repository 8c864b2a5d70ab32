"""The time and memory of tuning a YOLOX, beside Acuity's kl_divergence calibration on the same pictures.

    python -m scripts.benchmark_tuning --model yolox_nano.onnx --images coco/train/images

prep's figures are those of the whole `prep run`: every stage, the simulations and the report. Acuity's time is
that of its one quantize call, without start-up and import; it needs PREP_ACUITY_PYTHON.
"""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

from pipeline.acuitylite import worker
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import opened
from pipeline.calibration.find import find_pictures
from pipeline.pictures.files import encode, read_picture
from scripts.benchmark import Cost, cost, prep_run

PICTURES = 64
UNSEEN = 32
CONFIG = """
[preprocess]
color = "bgr"
fit = "letterbox"
pad = 114
[outputs]
task = "yolox"
cut = "auto"
[calibration]
images = {images}
count = {count}
[target]
board = "vim3"
tune = true
"""
KL_DIVERGENCE = """
import os, sys, time
from acuitylib.vsi_nn import VSInn
os.chdir(sys.argv[1])
nn = VSInn()
net = nn.create_net()
nn.load_model(net, "model.json")
nn.load_model_data(net, "model.data")
nn.load_model_inputmeta(net, "model_inputmeta.yml")
start = time.perf_counter()
nn.quantize(net, "asymmetric_affine", "uint8", rebuild=True, algorithm="kl_divergence", iterations=int(sys.argv[2]))
with open("seconds", "w") as file:
    file.write(str(time.perf_counter() - start))
"""


def crops(photos: list[Path], count: int, folder: Path) -> Path:
    """That many different pictures, since prep drops duplicates: each round cuts more off the photos."""
    folder.mkdir()
    for number in range(count):
        picture, cut = read_picture(photos[number % len(photos)]), number // len(photos)
        top, left = (side * cut // (cut + 10) for side in picture.shape[:2])
        (folder / f"{number:04}.jpg").write_bytes(encode(picture[top:, left:], ".jpg"))
    return folder


def tuning(folder: Path, model: Path, images: Path, count: int) -> Cost:
    sections = CONFIG.format(images=json.dumps(str(images.resolve())), count=count)
    return cost(prep_run(folder, f"tuned{count}", model, sections))


def kl_divergence(out: Path, folder: Path) -> Cost:
    """On the folder's plain model and its calibration pictures."""
    prepared, python = read_prepared(out), worker.interpreter()
    prepared = replace(prepared, conversion=replace(prepared.conversion, model="model.onnx", ranges=None))
    with opened(prepared, python, folder, float("inf")) as toolchain:
        toolchain.import_model()
    whole = cost([python.path, "-c", KL_DIVERGENCE, folder, str(PICTURES)])
    return Cost(float((folder / "seconds").read_text()), whole.megabytes)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="a YOLOX")
    parser.add_argument("--images", type=Path, required=True, help=f"{PICTURES + UNSEEN} or more photos")
    given = parser.parse_args()

    def show(name: str, found: Cost) -> None:
        print(f"| {name} | {found.seconds:.0f} | {found.megabytes:.0f} |", flush=True)

    print("| Command | Seconds | Peak MB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        show(
            f"prep run with tuning, {PICTURES} pictures", tuning(folder, given.model, given.images, PICTURES)
        )
        if os.environ.get(worker.NEW):
            show(
                "Acuity's kl_divergence, the same pictures",
                kl_divergence(folder / f"tuned{PICTURES}", folder / "kl/work"),
            )
        else:
            print(f"| Acuity's kl_divergence | not run: {worker.NEW} is not set | |")
        many = crops(find_pictures(given.images), 11 * PICTURES + UNSEEN, folder / "crops")
        show(
            f"prep run with tuning, {10 * PICTURES} pictures",
            tuning(folder, given.model, many, 10 * PICTURES),
        )


if __name__ == "__main__":
    main()
