"""The compiler's cycles for what the scripts convert, and the time that they predict, with the speed stage and without.

    python -m scripts.npu_time.measure --models DIR --images coco/train/images [--board NAME]

It needs PREP_ACUITY_PYTHON. For a VIM3, --images also tunes yolox_nano.onnx by configs/yolox_vim3.toml, and has
`prep convert` count its cycles. It ends with status 1 if the stage makes a model more than 1% slower.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import onnx

from pipeline.acuitylite.attribution import compiled_speed
from pipeline.targets.timing.estimate import estimate
from scripts.benchmark import PREP
from scripts.npu_time.compiler import NPUS, add_board_flag, printed
from scripts.npu_time.models import MODELS, prepared

HEADLINE = Path(__file__).parents[2] / "configs/yolox_vim3.toml"
SLOWER = 1.01


class Count(NamedTuple):
    cycles: int  # by the compiler
    cost: float  # the milliseconds predicted from those, or millions of cycles for a chip without times
    estimated_cycles: int


def untuned(model: onnx.ModelProto, board: str) -> Count:
    timing = NPUS[board].timing
    speed = compiled_speed(model, timing, printed(model, board))
    assert speed, "the compiler printed no cycles"
    return Count(speed.cycles, speed.cost, estimate(model, timing).cycles)


def tuned(model: Path, images: Path, folder: Path, *, speed: bool) -> Count:
    (config := folder / "headline.toml").write_text(f"{HEADLINE.read_text()}speed = {str(speed).lower()}\n")
    out = folder / "headline"
    commands = (["run", config, "--model", model, "--images", images, "--out", out], ["convert", out])
    estimated, compiled = (
        json.loads(
            subprocess.run([*PREP, *map(str, words), "--json"], check=True, capture_output=True).stdout
        )
        for words in commands
    )
    return Count(compiled["speed"]["cycles"], compiled["speed"]["milliseconds"], estimated["speed"]["cycles"])


def row(name: str, plain: Count, fast: Count) -> bool:
    """Prints it, and says whether the stage did no harm."""
    counts = plain, fast
    cycles = " to ".join(f"{one.cycles / 1e6:.2f}" for one in counts)
    times = " to ".join(f"{one.cost:.1f}" for one in counts)
    errors = ", ".join(f"{one.estimated_cycles / one.cycles - 1:+.0%}" for one in counts)
    print(
        f"| {name} | {cycles} | {times} | {fast.cost / plain.cost:.0%} | {errors} |",
        flush=True,
    )
    return fast.cost <= SLOWER * plain.cost


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--models", type=Path, required=True, help="a folder; scripts/npu_time/models.py names its files"
    )
    parser.add_argument("--images", type=Path, help="calibration pictures for YOLOX-Nano")
    add_board_flag(parser)
    arguments = parser.parse_args()
    print(
        "| Model | Millions of cycles | Milliseconds | Share | The estimate's errors |\n|---|---|---|---|---|"
    )
    harmless, board = True, arguments.board
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if arguments.images and board == "vim3":
            model = arguments.models / "yolox_nano.onnx"
            plain, fast = (tuned(model, arguments.images, folder, speed=speed) for speed in (False, True))
            harmless &= row(f"yolox_nano, tuned by {HEADLINE.name}", plain, fast)
        for model in filter(Path.is_file, (arguments.models / f"{name}.onnx" for name in MODELS)):
            plain, fast = (
                untuned(prepared(model, folder, board, speed=speed), board) for speed in (False, True)
            )
            harmless &= row(model.stem, plain, fast)
    sys.exit(not harmless)


if __name__ == "__main__":
    main()
