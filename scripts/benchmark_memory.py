"""The peak memory of `prep run` on large pictures and on large weights. Prints a table of docs/speed.md.

    python -m scripts.benchmark_memory --images coco/train/images --enhancer tbefn.onnx --segmenter deeplabv3.onnx

Each row is one whole command in a new process, on three pictures.
"""

import argparse
import tempfile
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from pipeline.calibration.find import find_pictures
from scripts.benchmark import cost, prep_run

PICTURES = 3


def plain_network(folder: Path) -> Path:
    """Convs and Relus with 100 MB of weights, on a 224x224 input."""
    random, nodes, weights = np.random.default_rng(0), [], []
    widths = [3, 32, 64, 128, 256, *[512] * 11]
    for at, (inputs, outputs) in enumerate(pairwise(widths)):
        weight = random.standard_normal((outputs, inputs, 3, 3), np.float32) * (2 / 9 / inputs) ** 0.5
        weights.append(numpy_helper.from_array(weight, f"w{at}"))
        strides = [2 if at < 5 else 1] * 2
        nodes += [
            helper.make_node(
                "Conv", [f"x{at}", f"w{at}"], [f"c{at}"], kernel_shape=[3, 3], pads=[1] * 4, strides=strides
            ),
            helper.make_node("Relu", [f"c{at}"], [f"x{at + 1}"]),
        ]
    first = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1, 3, 224, 224])
    last = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, [1, 512, 7, 7])
    graph = helper.make_graph(nodes, "plain", [first], [last], weights)
    path = folder / "plain.onnx"
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--enhancer", type=Path, help="TBEFN, which takes RGB from 0 to 1")
    parser.add_argument("--segmenter", type=Path, help="DeepLabV3, which takes RGB from -1 to 1")
    parser.add_argument("--tune", action="store_true")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        photos = find_pictures(given.images)[:PICTURES]
        (folder / "list.txt").write_text("".join(f"{path.resolve()}\n" for path in photos))
        common = (
            '[calibration]\nimages = "list.txt"\n'
            f'[target]\nboard = "vim3"\ntune = {str(given.tune).lower()}\n[preprocess]\ncolor = "rgb"\n'
        )
        jobs = {
            "A plain network with 100 MB of weights": (plain_network(folder), "divide_by = 255\n"),
            "TBEFN, 720x1280": (given.enhancer, "divide_by = 255\n[input]\nheight = 720\nwidth = 1280\n"),
            "DeepLabV3, 21 classes, 1080x1920": (
                given.segmenter,
                'mean = 127.5\nstd = 127.5\n[input]\nheight = 1080\nwidth = 1920\n[outputs]\ntask = "segment"\n',
            ),
        }
        print("| Model | Seconds | Peak MB |\n|---|---|---|")
        for title, (model, sections) in jobs.items():
            if model:
                found = cost(prep_run(folder, "job", model, common + sections))
                print(f"| {title} | {found.seconds:.0f} | {found.megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
