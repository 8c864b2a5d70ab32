"""The time of a second run with a changed config, beside the first. Prints a table of docs/speed.md.

    python -m scripts.benchmark_cache --model yolox_nano.onnx --images coco/train/images

Both jobs are configs/yolox_vim3.toml: as it is, and with this model and these photos.
"""

import argparse
import json
import tempfile
from pathlib import Path

from scripts.benchmark import PREP, SAMPLE, cost

CONFIG = SAMPLE.parent.parent / "yolox_vim3.toml"
SAMPLE_IMAGES, SAMPLE_CLASSES = CONFIG.parent.parent / "calibration/images", 3


def runs(classes: int) -> dict[str, str]:
    """Returns the config of each run. Its last table is [target]."""
    first, names = CONFIG.read_text(), json.dumps([f"class {number}" for number in range(classes)])
    return {
        "the first run": first,
        "other class names": first.replace("[outputs]\n", f"[outputs]\nnames = {names}\n"),
        "another min_agreement": first + "min_agreement = 0.5\n",
        "fewer routes": first + 'routes = ["pegasus"]\n',
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="a YOLOX")
    parser.add_argument("--images", type=Path, required=True, help="photos")
    parser.add_argument("--classes", type=int, default=80, help="the number of the model's classes")
    given = parser.parse_args()
    print("| Model | Run | Seconds | Of the first |\n|---|---|---|---|")
    for model, images, classes in (
        (SAMPLE, SAMPLE_IMAGES, SAMPLE_CLASSES),
        (given.model, given.images, given.classes),
    ):
        with tempfile.TemporaryDirectory() as name:
            config, times = Path(name, "config.toml"), []
            for title, text in runs(classes).items():
                config.write_text(text)
                files = ["--model", model, "--images", images, "--out", Path(name, "out")]
                times.append(cost([*PREP, "run", config, *files], Path(name, "cache")).seconds)
                print(
                    f"| {model.stem} | {title} | {times[-1]:.1f} | {times[-1] / times[0]:.0%} |", flush=True
                )


if __name__ == "__main__":
    main()
