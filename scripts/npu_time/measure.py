"""The compiler's cycles for what the scripts convert, with the speed stage and without.

    python -m scripts.npu_time.measure --models DIR --images coco/train/images

It needs PREP_ACUITY_PYTHON. With --images it also tunes yolox_nano.onnx by configs/yolox_vim3.toml, and has
`prep convert` count its cycles. It ends with status 1 if the stage makes a model more than 1% slower.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import onnx

from pipeline.acuitylite.operations import operations_in
from pipeline.targets.timing.estimate import estimate
from scripts.benchmark import PREP
from scripts.npu_time.compiler import TIMING, printed
from scripts.npu_time.models import MODELS, prepared

HEADLINE = Path(__file__).parents[2] / "configs/yolox_vim3.toml"
SLOWER = 1.01

Cycles = tuple[int, int]  # by the compiler, and as estimated


def untuned(model: onnx.ModelProto) -> Cycles:
    return sum(one.cycles for one in operations_in(printed(model)).values()), estimate(model, TIMING).cycles


def tuned(model: Path, images: Path, folder: Path, *, speed: bool) -> Cycles:
    (config := folder / "headline.toml").write_text(f"{HEADLINE.read_text()}speed = {str(speed).lower()}\n")
    out = folder / "headline"
    commands = (["run", config, "--model", model, "--images", images, "--out", out], ["convert", out])
    estimated, compiled = (
        json.loads(
            subprocess.run([*PREP, *map(str, words), "--json"], check=True, capture_output=True).stdout
        )
        for words in commands
    )
    return compiled["speed"]["cycles"], estimated["speed"]["cycles"]


def row(name: str, plain: Cycles, fast: Cycles) -> bool:
    """Prints it, and says whether the stage did no harm."""
    errors = ", ".join(f"{estimated / counted - 1:+.0%}" for counted, estimated in (plain, fast))
    print(
        f"| {name} | {plain[0] / 1e6:.2f} | {fast[0] / 1e6:.2f} | {fast[0] / plain[0]:.0%} | {errors} |",
        flush=True,
    )
    return fast[0] <= SLOWER * plain[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--models", type=Path, required=True, help="a folder; scripts/npu_time/models.py names its files"
    )
    parser.add_argument("--images", type=Path, help="calibration pictures for YOLOX-Nano")
    arguments = parser.parse_args()
    print(
        "| Model | `speed = false` | With the stage | Share | The estimate's errors |\n|---|---|---|---|---|"
    )
    harmless = True
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if arguments.images:
            model = arguments.models / "yolox_nano.onnx"
            plain, fast = (tuned(model, arguments.images, folder, speed=speed) for speed in (False, True))
            harmless &= row(f"yolox_nano, tuned by {HEADLINE.name}", plain, fast)
        for model in filter(Path.is_file, (arguments.models / f"{name}.onnx" for name in MODELS)):
            plain, fast = (untuned(prepared(model, folder, speed=speed)) for speed in (False, True))
            harmless &= row(model.stem, plain, fast)
    sys.exit(not harmless)


if __name__ == "__main__":
    main()
