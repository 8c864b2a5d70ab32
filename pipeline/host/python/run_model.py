"""Runs the model on one picture, or on input0.bin, and prints what it finds."""

import argparse
import os
import sys

import cv2
import model
import numpy as np
import tail

import decode
import fit
import tensors


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nb", metavar="MODEL.nb")
    parser.add_argument("file", metavar="FILE", help="a picture, or input0.bin")
    parser.add_argument(
        "--library", help="the .so that KSNN's converter wrote; libnn_MODEL.so beside MODEL.nb"
    )
    parser.add_argument(
        "--dump", metavar="FOLDER", help="write the NPU's outputs there, for `prep board compare`"
    )
    parser.add_argument(
        "--score", type=float, default=model.LEAST_SCORE, help="the least score of a box, from 0 to 1"
    )
    parser.add_argument(
        "--labels", metavar="FILE.pgm", help="write a segmentation's class of each pixel there"
    )
    options = parser.parse_args()
    if not 0 <= options.score <= 1:
        parser.error("--score: give a number from 0 to 1")
    if options.labels and model.DECODE != "labels":
        parser.error("--labels: this model does not segment")
    folder, name = os.path.split(os.path.splitext(options.nb)[0])
    options.library = options.library or os.path.join(folder, f"libnn_{name}.so")
    return options


def load(path: str) -> tuple:
    """The input tensor, and the size of the picture that results are mapped back to."""
    if path.endswith(".bin"):
        return tensors.read_input(path), model.FRAME
    contents = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(contents, cv2.IMREAD_COLOR) if contents.size else None
    if picture is None:
        raise ValueError(f"{path} is cut off, damaged or not a picture")
    return fit.to_input(fit.to_frame(picture)), picture.shape[:2]


def report(results: list, size: tuple, options: argparse.Namespace) -> list:
    if model.DECODE == "boxes":
        found = zip(*decode.boxes(results, size, options.score))
        line = "class {} score {:.4f} box {:.1f} {:.1f} {:.1f} {:.1f}"
        return [line.format(label, score, *box) for label, score, box in found] or ["nothing found"]
    if model.DECODE == "classes":
        return [f"class {label} score {score:.4f}" for label, score in zip(*decode.classes(results))]
    if model.DECODE == "labels":
        labels = decode.labels(results, size)
        if options.labels:  # 255 stands for none, and for classes past 254
            with open(options.labels, "wb") as file:
                file.write(cv2.imencode(".pgm", np.minimum(labels, 255).astype(np.uint8))[1].tobytes())
        counts = np.bincount(labels[labels >= 0])
        return [f"class {label} pixels {count}" for label, count in enumerate(counts) if count]
    named = zip(model.RESULTS, results)
    return [f'"{name}" min {values.min():.6g} max {values.max():.6g}' for (name, _), values in named]


def main() -> None:
    options = parse()
    try:
        from npu_ksnn import Npu
    except ImportError as error:
        sys.exit(f"{error}; install KSNN 1.4's wheel, on the board")
    try:
        if not os.path.isfile(options.library):
            raise ValueError(
                f"{options.library} is missing; give --library the .so that KSNN's converter wrote"
            )
        tensor, size = load(options.file)
        outputs = Npu(options.nb, options.library).run(tensor)
        if options.dump:
            tensors.dump(options.dump, outputs)
        lines = report(tail.run(outputs), size, options)
    except (OSError, ValueError) as error:
        sys.exit(str(error))
    sys.stdout.buffer.write("".join(line + "\n" for line in lines).encode())  # names, in any locale


if __name__ == "__main__":
    main()
