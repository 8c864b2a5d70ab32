"""Runs the model on a picture, a video, a camera or input0.bin, and prints what it finds."""

import argparse
import contextlib
import os
import sys
import time
from typing import Any, Callable

import model
import numpy as np

import check
import drawing
import fit
import media
import npu_litert
import npu_openvx
import printing
import tensors
from answer import decoded, through_tail
from options import parse

CHECK_DUMPS = "check-dumps"
STEPS = ("fitting", "NPU", "tail", "decoding")


def open_npu(options: argparse.Namespace) -> Any:
    """LiteRT for a .tflite. For a .nb, KSNN where there is a library for it, and otherwise OpenVX."""
    if options.is_tflite:
        # --check runs the known input itself, and says more about the outcome.
        return npu_litert.Npu(options.nb, options.delegate, skip_check=options.no_check or options.check)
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


def run_frame(npu: Any, make_input: Callable, size: tuple, options: argparse.Namespace) -> tuple:
    """The NPU's outputs, the decoded answer, and the milliseconds of each step."""
    times = [time.perf_counter()]
    tensor = make_input()
    times.append(time.perf_counter())
    outputs = npu.run(tensor)
    times.append(time.perf_counter())
    results = through_tail(outputs, options.score)
    times.append(time.perf_counter())
    answer = decoded(results, size, options.score, options.iou)
    times.append(time.perf_counter())
    return outputs, answer, np.diff(times) * 1000


def feeding(picture: np.ndarray) -> tuple:
    """A function that gives the input tensor, and the size that results are mapped back to."""
    return lambda: fit.to_input(fit.to_frame(picture)), picture.shape[:2]


def passes_check(npu: Any, outputs: list, options: argparse.Namespace) -> bool:
    lines, differing = check.compare(options.file, outputs, npu.levels if options.is_tflite else None)
    say(*lines)
    if not differing and not model.CHECK_IS_BLIND:
        say("check passed: the outputs match prep's simulation")
        return True
    if differing:
        say(f"check FAILED: {differing} of {len(outputs)} outputs differ from prep's simulation")
    else:
        say(f"check cannot tell: {check.BLIND}")
    if not options.dump:
        tensors.dump(CHECK_DUMPS, outputs)
    network, flag = ("", "") if options.is_tflite else (f' and "{options.nb}"', " --compiled MODEL.nb")
    say(
        f'Bring the folder "{options.dump or CHECK_DUMPS}"{network} to the machine that has prep, and run',
        f"  prep board compare OUT FOLDER{flag}",
    )
    return False


def say(*lines: str) -> None:
    sys.stdout.buffer.write("".join(line + "\n" for line in lines).encode(errors="replace"))  # in any locale
    sys.stdout.buffer.flush()


def run_once(options: argparse.Namespace) -> None:
    if options.file.endswith(".bin"):
        tensor = tensors.read_input(options.file)
        make_input, size = (lambda: tensor), model.FRAME
    else:
        picture = media.read_picture(options.file)
        make_input, size = feeding(picture)
    npu = open_npu(options)
    outputs, answer, _ = run_frame(npu, make_input, size, options)  # it also warms the caches
    if options.dump:
        tensors.dump(options.dump, outputs)
    if options.labels:  # 255 stands for none, and for classes past 254
        media.write_picture(options.labels, np.minimum(answer, 255).astype(np.uint8), ".pgm")
    say(*printing.lines(answer))
    if options.save:
        media.write_picture(options.save, drawing.drawn(picture, answer))
    if options.check and not passes_check(npu, outputs, options):
        sys.exit(1)
    if options.repeat:
        mean = np.mean([run_frame(npu, make_input, size, options)[2] for _ in range(options.repeat)], 0)
        say(*(f"time {step} {milliseconds:.2f} ms" for step, milliseconds in zip(STEPS, mean)))
        total = mean.sum()
        say(f"time total {total:.2f} ms, {1000 / total:.1f} frames a second, the mean of {options.repeat}")


def run_stream(options: argparse.Namespace) -> None:
    """To the end of the video, or until Ctrl-C."""
    with contextlib.closing(media.Stream(options.file)) as stream, contextlib.suppress(KeyboardInterrupt):
        npu = open_npu(options)
        for number, picture in enumerate(stream.frames()):
            make_input, size = feeding(picture)
            answer = run_frame(npu, make_input, size, options)[1]
            say(f"frame {number}", *printing.lines(answer))
            if options.save:
                stream.save(options.save, drawing.drawn(picture, answer))


def main() -> None:
    options = parse()
    try:
        if options.save:
            os.makedirs(os.path.dirname(os.path.abspath(options.save)), exist_ok=True)
        (run_stream if media.is_stream(options.file) else run_once)(options)
    except (OSError, ValueError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
