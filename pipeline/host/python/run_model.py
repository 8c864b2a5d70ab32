"""Runs the model on one picture, or on input0.bin, and prints what it finds."""

import argparse
import os
import sys
import time
from typing import Any, Callable

import cv2
import model
import numpy as np
import tail

import check
import decode
import fit
import npu_openvx
import tensors

CHECK_DUMPS = "check-dumps"
STEPS = ("fitting", "NPU", "tail", "decoding")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nb", metavar="MODEL.nb")
    parser.add_argument("file", metavar="FILE", nargs="?", help="a picture, or input0.bin")
    parser.add_argument(
        "--check",
        action="store_true",
        help="run input0.bin, and say whether the outputs are the expected ones",
    )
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
    parser.add_argument(
        "--repeat", type=int, metavar="N", help="run N more times, and print the mean time of each step"
    )
    options, others = parser.parse_known_args()
    if others and options.file is None and not others[0].startswith("-"):  # FILE came after an option
        options.file = others.pop(0)
    if others:
        parser.error("unrecognized arguments: " + " ".join(others))
    if not 0 <= options.score <= 1:
        parser.error("--score: give a number from 0 to 1")
    if options.repeat is not None and options.repeat < 1:
        parser.error("--repeat: give 1 or more")
    if options.labels and model.DECODE != "labels":
        parser.error("--labels: this model does not segment")
    if options.check:
        if model.ALLOWANCES is None:
            parser.error("--check: this model was prepared without [calibration], so it has no input0.bin")
        options.file = options.file or find_input0()
        if not options.file.endswith(".bin"):
            parser.error("--check runs input0.bin, and takes no picture")
    if options.file is None:
        parser.error("give a picture, or --check")
    return options


def find_input0() -> str:
    """That of the board folder that this program lies in; or else the working folder's."""
    path = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "input0.bin")
    return path if os.path.exists(path) else "input0.bin"


def open_npu(options: argparse.Namespace) -> Any:
    """KSNN where there is a library for it, and otherwise OpenVX."""
    folder, name = os.path.split(os.path.splitext(options.nb)[0])
    library = options.library or os.path.join(folder, f"libnn_{name}.so")
    if os.path.isfile(library):
        try:
            import npu_ksnn
        except ImportError as error:
            raise ValueError(f"{error}; install KSNN 1.4's wheel, on the board") from None
        return npu_ksnn.Npu(options.nb, library)
    if os.path.isfile(npu_openvx.LIBRARY) and not options.library:
        return npu_openvx.Npu(options.nb)
    raise ValueError(
        f"{library} is missing; give --library the .so that KSNN's converter wrote, or leave that option out "
        "and build the OpenVX back end with `make -C c NPU=openvx`"
    )


def load(path: str) -> tuple:
    """A function that gives the input tensor, and the size of the picture that results are mapped back to."""
    if path.endswith(".bin"):
        tensor = tensors.read_input(path)
        return lambda: tensor, model.FRAME
    contents = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(contents, cv2.IMREAD_COLOR) if contents.size else None
    if picture is None:
        raise ValueError(f"{path} is cut off, damaged or not a picture")
    return lambda: fit.to_input(fit.to_frame(picture)), picture.shape[:2]


def decoded(results: list, size: tuple, least_score: float) -> Any:
    if model.DECODE == "boxes":
        return decode.boxes(results, size, least_score)
    if model.DECODE == "classes":
        return decode.classes(results)
    return decode.labels(results, size) if model.DECODE == "labels" else results


def run_frame(npu: Any, make_input: Callable, size: tuple, least_score: float) -> tuple:
    """The NPU's outputs, the decoded answer, and the milliseconds of each step."""
    times = [time.perf_counter()]
    tensor = make_input()
    times.append(time.perf_counter())
    outputs = npu.run(tensor)
    times.append(time.perf_counter())
    results = tail.run(outputs)
    times.append(time.perf_counter())
    answer = decoded(results, size, least_score)
    times.append(time.perf_counter())
    return outputs, answer, np.diff(times) * 1000


def report(answer: Any, options: argparse.Namespace) -> list:
    if model.DECODE == "boxes":
        line = "class {} score {:.4f} box {:.1f} {:.1f} {:.1f} {:.1f}"
        return [line.format(label, score, *box) for label, score, box in zip(*answer)] or ["nothing found"]
    if model.DECODE == "classes":
        return [f"class {label} score {score:.4f}" for label, score in zip(*answer)]
    if model.DECODE == "labels":
        if options.labels:  # 255 stands for none, and for classes past 254
            with open(options.labels, "wb") as file:
                file.write(cv2.imencode(".pgm", np.minimum(answer, 255).astype(np.uint8))[1].tobytes())
        counts = np.bincount(answer[answer >= 0])
        return [f"class {label} pixels {count}" for label, count in enumerate(counts) if count]
    named = zip(model.RESULTS, answer)
    return [f'"{name}" min {values.min():.6g} max {values.max():.6g}' for (name, _), values in named]


def passes_check(outputs: list, options: argparse.Namespace) -> bool:
    lines, differing = check.compare(options.file, outputs)
    say(*lines)
    if not differing and not model.CHECK_IS_BLIND:
        say("check passed: the outputs match prep's simulation")
        return True
    if differing:
        say(f"check FAILED: {differing} of {len(outputs)} outputs differ from prep's simulation")
    else:
        say("check cannot tell: quantization moves this model's outputs so far that a blank input would pass")
    if not options.dump:
        tensors.dump(CHECK_DUMPS, outputs)
    say(
        f'Bring the folder "{options.dump or CHECK_DUMPS}" and "{options.nb}" to the machine that has prep, and run',
        "  prep board compare OUT FOLDER --compiled MODEL.nb",
    )
    return False


def say(*lines: str) -> None:
    sys.stdout.buffer.write("".join(line + "\n" for line in lines).encode(errors="replace"))  # in any locale
    sys.stdout.buffer.flush()


def main() -> None:
    options = parse()
    try:
        make_input, size = load(options.file)
        npu = open_npu(options)
        outputs, answer, _ = run_frame(npu, make_input, size, options.score)  # it also warms the caches
        if options.dump:
            tensors.dump(options.dump, outputs)
        say(*report(answer, options))
        if options.check and not passes_check(outputs, options):
            sys.exit(1)
        if options.repeat:
            mean = np.mean(
                [run_frame(npu, make_input, size, options.score)[2] for _ in range(options.repeat)], 0
            )
            say(*(f"time {step} {milliseconds:.2f} ms" for step, milliseconds in zip(STEPS, mean)))
            say(
                f"time total {mean.sum():.2f} ms, {1000 / mean.sum():.1f} frames a second, the mean of {options.repeat}"
            )
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
