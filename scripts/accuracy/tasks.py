"""Float against uint8, for every task that has labels or expected results.

    python -m scripts.accuracy.tasks --data DIR --keep build/accuracy

Each model gets the config that `prep init` proposes. A run that is in --keep already is reused.
"""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.portable.rotated import polygon_overlap
from scripts.benchmark import PREP

RUNS = ("float", "quantized")
OVERLAP = 0.5  # from which a polygon counts as found

Score = Callable[[Path, Path], list[float]]  # from a run's folder and the data's, a figure for each of RUNS


def prep(*arguments: object) -> Any:
    command = [*PREP, *map(str, arguments), "--json"]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def by_eval(labels: str, out: Path, data: Path, *flags: object) -> list[float]:
    result = prep("eval", out, data / labels, *flags)
    return [result[run] for run in RUNS]


def by_expected_keypoints(out: Path, data: Path) -> list[float]:
    """What the model's maker's own code finds stands for the labels."""
    expected = json.loads((data / f"expected/{out.name}.json").read_text())
    labels = [
        {"image_id": name, "category_id": 1, "bbox": [x1, y1, x2 - x1, y2 - y1]}
        | {"keypoints": [value for x, y, *seen in one["keypoints"] for value in (x, y, _flag(seen))]}
        for name, objects in expected["pictures"].items()
        for one in objects
        for x1, y1, x2, y2 in [one["box"]]
    ]
    images = [{"id": name, "file_name": name} for name in expected["pictures"]]
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump({"images": images, "annotations": labels, "categories": [{"id": 1}]}, file)
        file.flush()
        return by_eval(
            file.name, out, data, "--images", data / "coco/val/images", "--iou", expected["settings"]["iou"]
        )


def _flag(visibility: list[float]) -> int:
    return 2 * (min(visibility, default=1) > 0.5)


def by_polygons(labels: str, folder: str, out: Path, data: Path) -> list[float]:
    """The F1 score."""
    wanted = json.loads((data / labels).read_text())["pictures"]
    tried = prep("try", out, *(data / folder / name for name in wanted))["pictures"]

    def is_among(one: dict[str, Any], others: list[dict[str, Any]]) -> bool:
        return any(
            one.get("class", 0) == other.get("class", 0)
            and polygon_overlap(np.array(one["corners"]), np.array(other["corners"])) >= OVERLAP
            for other in others
        )

    def f1(run: str) -> float:
        pairs = [(right, entry[run]) for right, entry in zip(wanted.values(), tried, strict=True)]
        recall = np.mean([is_among(one, found) for right, found in pairs for one in right])
        precision = np.mean([is_among(one, right) for right, found in pairs for one in found])
        return float(2 * precision * recall / (precision + recall))

    return list(map(f1, RUNS))


def by_text(out: Path, data: Path) -> list[float]:
    """On the second half of the lines; the first half calibrates."""
    rows = [line.split("\t") for line in (data / "text/labels.txt").read_text().splitlines()]
    files, texts = zip(*rows[len(rows) // 2 :], strict=True)
    tried = prep("try", out, *(data / "text" / name for name in files))["pictures"]
    read = [[entry[run][0]["text"].strip() for entry in tried] for run in RUNS]
    return [float(np.mean(np.array(lines) == texts)) for lines in read]


def by_agreement(out: Path, data: Path) -> list[float]:
    """For a model that has no labels here, the float model's results stand for them."""
    return [1, prep("eval", out, data / "coco/val/images", "--no-labels")["scores"]["quantized"]["agreement"]]


@dataclass(frozen=True)
class Row:
    metric: str
    score: Score
    pictures: str = "coco/train/images"
    first: int | None = None  # of those pictures
    size: tuple[int, int] | None = None


_SHAPES, _COCO_AP = "shapes/images/train", Row("box AP", partial(by_eval, "coco/val"))
ROWS = {
    "yolox_nano": _COCO_AP,
    "yolov5n": _COCO_AP,
    "shapes_e2e": Row("box AP", partial(by_eval, "shapes/data.yaml"), _SHAPES),
    "shapes_seg": Row("mask AP", partial(by_eval, "shapes/data.yaml"), _SHAPES),
    "shapes_obb": Row("F1", partial(by_polygons, "expected/shapes_obb.json", "shapes/images/val"), _SHAPES),
    "yolo11n_pose": Row("keypoint AP", by_expected_keypoints),
    "centerface": Row("keypoint AP", by_expected_keypoints, size=(448, 800)),
    "ppocr_det": Row(
        "F1", partial(by_polygons, "text/pages.json", "text/pages"), "text/pages", 6, (320, 480)
    ),
    "ppocr_rec": Row("lines read right", by_text, "text/lines", 32),
    **dict.fromkeys(
        ("resnet18", "mobilenetv3_large", "efficientnet_b0", "convnext_atto", "deit_tiny"),
        Row("top-1 agreement", by_agreement),
    ),
}


def run(name: str, row: Row, data: Path, keep: Path) -> None:
    listing, config = keep / f"{name}.txt", keep / f"{name}.toml"
    listing.write_text("\n".join(map(str, sorted((data / row.pictures).iterdir())[: row.first])))
    size = ("--height", row.size[0], "--width", row.size[1]) if row.size else ()
    config.unlink(missing_ok=True)
    prep("init", data / f"models/{name}.onnx", "--images", listing, "-o", config, *size)
    prep("run", config, "--out", keep / name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--data", type=Path, required=True, help="holds the models, pictures and labels of ROWS"
    )
    parser.add_argument("--keep", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=ROWS)
    given = parser.parse_args()
    data, keep = given.data.resolve(), given.keep.resolve() / "tasks"  # measure.py has other configs
    keep.mkdir(parents=True, exist_ok=True)

    print("| Model | Task | Metric | Float | uint8 |\n|---|---|---|---|---|")
    for name in given.only:
        row, out = ROWS[name], keep / name
        if not out.exists():
            run(name, row, data, keep)
        task = json.loads((out / "manifest.json").read_text())["task"]
        figures = " | ".join(f"{100 * figure:.1f}" for figure in row.score(out, data))
        print(f"| {name} | `{task}` | {row.metric} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
