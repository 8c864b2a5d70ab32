"""Times the host code of a folder that `prep run` wrote, beside OpenCV, onnxruntime and prep's own decoder.

python scripts/benchmark_host.py OUT PICTURE
"""

import ctypes
import importlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import onnx

from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import read_picture
from pipeline.tasks.decoder import open_decoder

# Each step as the C program's main does it, behind arguments that ctypes can pass.
STEPS = """
#include <stdlib.h>
#include "decode.h"
#include "fit.h"
#include "tensors.h"
static const float *results[256];
void input(const uint8_t *pixels, int height, int width, uint8_t *frame, uint8_t *tensor) {
    fit_picture(&(picture){pixels, {height, width}, (size_t)width * 3, COLOR_RGB}, frame);
    fill_input(frame, (encoding){TYPE_UINT8, 1, 0}, tensor);
}
void tail(const float *const *outputs) { run_tail(outputs, results); }
void boxes(void) {
    detection *found = malloc(sizeof(detection) * MODEL.most_detections);
    decode_boxes(results, MODEL.least_score, MODEL.frame, found);
    free(found);
}
"""


def milliseconds(work: Callable[[], object]) -> float:
    """The least CPU time of 20 runs."""
    times = []
    for _ in range(20):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times) * 1000


def compiled(folder: Path, scratch: Path) -> ctypes.CDLL:
    (scratch / "steps.c").write_text(STEPS)
    sources = [
        folder / f"{stem}.c" for stem in ("fit", "resize", "tensors", "decode", "model", "tail", "task")
    ]
    flags = ["-std=c99", "-fno-math-errno", "-O3", "-shared", "-fPIC", f"-I{folder}"]
    subprocess.run(
        ["gcc", *flags, scratch / "steps.c", *sources, "-lm", "-o", scratch / "host.so"], check=True
    )
    return ctypes.CDLL(str(scratch / "host.so"))


def main(out: Path, file: Path) -> None:
    manifest, picture = read_manifest(out), read_picture(file)
    given = manifest.preprocessing
    if (
        given is None
        or manifest.task not in ("yolox", "yolov5", "yolov8")
        or not (out / paths.TAIL).is_file()
    ):
        sys.exit(f"{out}: give the folder of a detector with a cut")
    cv2.setNumThreads(1)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(out / "board/python"))
    fit, tail, decode = map(importlib.import_module, ("fit", "tail", "decode"))
    with tempfile.TemporaryDirectory() as scratch:
        c = compiled(out / "board/c", Path(scratch))

    tensor = given.to_input(given.to_frame(picture))
    named = Session(onnx.load(out / paths.MODEL))({manifest.inputs[0].name: tensor})
    outputs, peer = list(named.values()), Session(onnx.load(out / paths.TAIL), optimise=True)
    results, wanted = tail.run(outputs), peer(named)
    opened = open_decoder(out, manifest, [tensor])
    assert opened
    decoder = replace(opened, tail=None, least_score=0.3)
    pointers = (ctypes.c_void_p * len(outputs))(*(output.ctypes.data for output in outputs))
    buffers = [np.empty(tensor.size, np.uint8).ctypes for _ in range(2)]
    steps: dict[str, list[Callable[[], object]]] = {
        "picture to input": [
            lambda: c.input(picture.ctypes, *picture.shape[:2], *buffers),
            lambda: fit.to_input(fit.to_frame(picture, "rgb")),
            lambda: given.to_input(given.to_frame(picture)),
        ],
        "tail": [lambda: c.tail(pointers), lambda: tail.run(outputs), lambda: peer(named)],
        "decoding": [c.boxes, lambda: decode.boxes(results, picture.shape[:2]), lambda: decoder(wanted)],
    }
    print(f"{'ms of CPU':18}{'C':>8}{'Python':>8}{'peer':>8}")
    for name, ways in steps.items():
        print(f"{name:18}" + "".join(f"{milliseconds(way):8.1f}" for way in ways))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
