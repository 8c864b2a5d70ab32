"""prep's speed and memory, beside its peer in the same run. Prints the tables of docs/speed.md.

    python scripts/benchmark.py --model yolox_nano.onnx --images coco/train/images

Every figure is that of a whole command in a new process, imports included.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.calibration.find import find_pictures

PREP = [sys.executable, "-m", "pipeline"]
SAMPLE = Path(__file__).resolve().parent.parent / "configs/sample/yolox_shapes.onnx"
NEW_SIZE = "[input]\nheight = 384\nwidth = 640\n"
TARGET = '[target]\nboard = "vim3"\ntune = false\n'

Command = list[str | Path]


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def cost(command: Command, cache: Path | None = None) -> Cost:
    """Without a `cache`, no run reuses the tuning of another."""
    environment = os.environ | {"PREP_CACHE": str(cache or "off")}
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {' '.join(map(str, command))}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def compare(title: str, commands: dict[str, Command], repeats: int) -> None:
    """The commands take turns, so that a busy moment costs them alike. The first round only warms caches."""
    rounds = [[cost(command) for command in commands.values()] for _ in range(repeats + 1)][1:]
    print(f"\n| {title} | Seconds | Times the first row | Peak MB |\n|---|---|---|---|")
    seconds = [statistics.median(one.seconds for one in costs) for costs in zip(*rounds, strict=True)]
    for name, median, costs in zip(commands, seconds, zip(*rounds, strict=True), strict=True):
        print(
            f"| {name} | {median:.2f} | {median / seconds[0]:.2f} | {max(one.megabytes for one in costs):.0f} |"
        )


def prep_run(folder: Path, name: str, model: Path, sections: str) -> Command:
    config = folder / f"{name}.toml"
    config.write_text(f"[model]\npath = {json.dumps(str(model.resolve()))}\n{sections}")
    return [*PREP, "run", config, "--out", folder / name]


def chain_of(nodes: int, folder: Path) -> Path:
    """Conv, Relu, a Reshape with the size baked in, and one back, over and over."""
    random, steps, weights = np.random.default_rng(0), [], []
    for block in range(nodes // 4):
        near_identity = np.eye(3) + random.normal(0, 0.01, (3, 3))
        weights.append(
            numpy_helper.from_array(near_identity.astype(np.float32)[..., None, None], f"w{block}")
        )
        steps += [
            helper.make_node("Conv", [f"x{block}", f"w{block}"], [f"c{block}"]),
            helper.make_node("Relu", [f"c{block}"], [f"r{block}"]),
            helper.make_node("Reshape", [f"r{block}", "flat"], [f"f{block}"]),
            helper.make_node("Reshape", [f"f{block}", "full"], [f"x{block + 1}"]),
        ]
    shape = [1, 3, 16, 16]
    weights += [
        numpy_helper.from_array(np.array(v), k) for k, v in {"flat": [1, 3, 256], "full": shape}.items()
    ]
    ends = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)]
        for name in ("x0", f"x{nodes // 4}")
    ]
    graph = helper.make_graph(steps, "chain", ends[0], ends[1], weights)
    path = folder / f"chain{nodes}.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--model", type=Path, required=True, help="a YOLOX with the input `images`")
    parser.add_argument("--images", type=Path, required=True, help="120 or more photos")
    parser.add_argument("--repeats", type=int, default=5)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        slim: Command = [sys.executable, "-m", "onnxslim"]
        resizing = {
            "onnxslim, unverified": [
                *slim,
                given.model,
                folder / "slim.onnx",
                "--input-shapes",
                "images:1,3,384,640",
            ],
            "prep run, verified": prep_run(folder, "size", given.model, NEW_SIZE),
        }
        compare("A new size of 384x640", resizing, given.repeats)
        compare("--help", {"onnxslim": [*slim, "--help"], "prep": [*PREP, "--help"]}, given.repeats)

        sections = "[input]\nheight = 24\nwidth = 32\n" + TARGET
        chains = {f"{n} nodes": prep_run(folder, f"n{n}", chain_of(n, folder), sections) for n in (400, 4000)}
        compare("A new size, and lowering", chains, 1)

        runs = {}
        for count in (12, 120):
            listing = folder / f"list{count}.txt"
            listing.write_text("".join(f"{path.resolve()}\n" for path in find_pictures(given.images)[:count]))
            sections = (
                f'[preprocess]\ncolor = "bgr"\n[calibration]\nimages = "{listing.name}"\n{NEW_SIZE}{TARGET}'
            )
            runs[f"{count} pictures"] = prep_run(folder, f"p{count}", SAMPLE, sections)
        compare("Calibration and simulation of the sample", runs, 1)


if __name__ == "__main__":
    main()
