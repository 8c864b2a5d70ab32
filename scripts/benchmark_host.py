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
from pipeline.portable.fit import Size
from pipeline.tasks.decoder import open_decoder

# Each step as the C program's main does it, behind arguments that ctypes can pass.
STEPS = """
#include <stdio.h>
#include "answer.h"
#include "tensors.h"
static answer found;
static options given;
void input(const uint8_t *pixels, int height, int width, uint8_t *frame, uint8_t *tensor) {
    found.size = (extent){height, width};
    found.cap = usual_cap();
    given = (options){.score = MODEL.least_score, .iou = MODEL.nms_overlap};
    fit_picture(&(picture){pixels, found.size, (size_t)width * 3, COLOR_RGB}, frame);
    fill_input(frame, (encoding){TYPE_UINT8, 1, 0}, tensor);
}
void tail(const float *const *outputs) { answer_tail(outputs, &given, &found); }
void decode(void) { answer_decode(&given, &found); }
void print(void) { print_answer(&found); fflush(stdout); }
"""
GENERAL = ("fit", "resize", "tensors", "answer", "print", "decode", "objects", "masks", "regions")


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
    sources = [folder / f"{stem}.c" for stem in (*GENERAL, "model", "tail", "task", "rows")]
    flags = ["-std=c99", "-ffp-contract=off", "-fno-math-errno", "-O3", "-shared", "-fPIC", f"-I{folder}"]
    subprocess.run(
        ["gcc", *flags, scratch / "steps.c", *sources, "-lm", "-o", scratch / "host.so"], check=True
    )
    return ctypes.CDLL(str(scratch / "host.so"))


def main(out: Path, file: Path) -> None:
    manifest, picture = read_manifest(out), read_picture(file)
    given, opened = manifest.preprocessing, open_decoder(out, manifest)
    if not (given and opened and (out / "board/c/rows.c").is_file()):
        sys.exit(f"{out}: give a folder that this prep wrote, for a config with a task and a [target]")
    cv2.setNumThreads(1)
    sys.dont_write_bytecode = True
    sys.path.insert(0, str(out / "board"))
    answer, model = map(importlib.import_module, ("python.answer", "python.model"))
    with tempfile.TemporaryDirectory() as scratch:
        c = compiled(out / "board/c", Path(scratch))

    tensor, size = given.to_input(given.to_frame(picture)), picture.shape[:2]
    named = Session(onnx.load(out / paths.MODEL))({manifest.inputs[0].name: tensor})
    outputs = [np.ascontiguousarray(output, np.float32) for output in named.values()]
    peer = Session(opened.tail, optimise=True) if opened.tail else dict
    results, wanted = answer.parts_of(model, outputs), peer(named)
    decoder = replace(opened, tail=None, least_score=model.LEAST_SCORE)
    task, back = decoder.task, given.way_back(Size(*size))
    pointers = (ctypes.c_void_p * len(outputs))(*(output.ctypes.data for output in outputs))
    buffers = [np.empty(tensor.size, np.uint8).ctypes for _ in range(2)]
    steps: dict[str, list[Callable[[], object]]] = {
        "picture to input": [
            lambda: c.input(picture.ctypes, *size, *buffers),
            lambda: answer.to_input(model, picture),
            lambda: given.to_input(given.to_frame(picture)),
        ],
        "tail": [
            lambda: c.tail(pointers),
            lambda: answer.parts_of(model, outputs),
            lambda: peer(named),
        ],
        "decoding": [
            c.decode,
            lambda: answer.result_of(model, results, size),
            lambda: task.moved(decoder(wanted), back),
        ],
    }
    print(f"{'ms of CPU':18}{'C':>8}{'Python':>8}{'peer':>8}")
    for name, ways in steps.items():
        print(f"{name:18}" + "".join(f"{milliseconds(way):8.2f}" for way in ways))
    print("\nThe timed C code finds:", flush=True)
    c.print()
    print("\nThe peer finds:", *task.records(task.moved(decoder(wanted), back), decoder.names), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
