"""What `prep plan` keeps of a detector's AP at higher frame rates, beside a smaller size alone.

    python -m scripts.benchmark_plan --models DIR --coco DIR --keep build/plans

It prints the figures of docs/planning.md, and keeps each plan's frontier as JSON.
Plans and tuning see only coco/train, and the AP is that of coco/val.
"""

import argparse
import json
import time
from pathlib import Path

from pipeline.commands.plan.sizes import area, smaller_sizes
from pipeline.config.rewrite import with_changes
from pipeline.output.manifest import Manifest, read_manifest
from pipeline.portable.fit import Size
from scripts.accuracy.cases import CASES
from scripts.accuracy.tasks import prep

MODELS = ("yolox_nano", "yolov5n")
FACTORS = (1.33, 2)  # of the unplanned frame rate
PROPORTIONS = {"square": 1, "4:3": 4 / 3}  # the second are those of most of COCO's photos


def run(config: Path) -> Manifest:
    """A folder that is there already is reused."""
    if not config.with_suffix("").exists():
        prep("run", config, "--out", config.with_suffix(""))
    return read_manifest(config.with_suffix(""))


def milliseconds(config: Path) -> float:
    speed = run(config).speed
    assert speed
    return speed.cost


def size_of(config: Path) -> Size:
    preprocessing = run(config).preprocessing
    assert preprocessing
    return preprocessing.network


def size_alone(unplanned: Path, proportions: float, allowed: float) -> Path:
    """Returns the config with the largest size that is fast enough once it is tuned."""
    full = size_of(unplanned)
    for size in smaller_sizes(full, proportions, "letterbox"):
        if area(size) / area(full) <= allowed / milliseconds(unplanned):  # A larger one cannot be.
            config = unplanned.with_stem(f"{unplanned.stem}_{size}")
            config.write_text(
                with_changes(unplanned.read_text(), {"input.height": size[0], "input.width": size[1]})
            )
            if milliseconds(config) <= allowed:
                return config
    raise SystemExit(f"no size of {unplanned} is fast enough")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--models", type=Path, required=True, help="holds yolox_nano.onnx and yolov5n.onnx")
    parser.add_argument("--coco", type=Path, required=True, help="holds train and val")
    parser.add_argument(
        "--keep", type=Path, required=True, help="for the plans and runs; those there are reused"
    )
    parser.add_argument("--only", nargs="+", choices=MODELS, default=MODELS)
    given = parser.parse_args()
    given.keep.mkdir(parents=True, exist_ok=True)

    def row(name: str, how: str, config: Path, more: str = "") -> None:
        spent = milliseconds(config)
        scored = prep("eval", config.with_suffix(""), given.coco / "val")
        print(
            f"| {name} | {how} | {size_of(config)}{more} | {spent:.1f} | {100 * scored['quantized']:.1f} |",
            flush=True,
        )

    print("| Model | Rate | Config | Milliseconds | AP in uint8 |\n|---|---|---|---|---|")
    for name in given.only:
        model = json.dumps(str((given.models / f"{name}.onnx").resolve()))
        sections = CASES[name].config(given.coco / "train/images", with_task=True)
        (unplanned := given.keep / f"{name}.toml").write_text(
            f'[model]\npath = {model}\n{sections}routes = ["pegasus"]\n'
        )
        row(name, "unplanned", unplanned)
        for factor in FACTORS:
            allowed, planned = (
                milliseconds(unplanned) / factor,
                given.keep / f"{name}_{round(100 * factor)}.toml",
            )
            if not (record := planned.with_suffix(".json")).exists():
                start = time.perf_counter()
                found = prep("plan", unplanned, "--fps", round(1000 / allowed, 1), "-o", planned)
                record.write_text(json.dumps(found | {"seconds": time.perf_counter() - start}, indent=1))
            found = json.loads(record.read_text())
            more = f", Relus save {found['chosen']['silu_to_relu']:.0%}; planned in {found['seconds']:.0f} s"
            row(name, f"{factor} times, planned", planned, more)
            for shape, proportions in PROPORTIONS.items():
                row(name, f"{factor} times, {shape} size alone", size_alone(unplanned, proportions, allowed))


if __name__ == "__main__":
    main()
