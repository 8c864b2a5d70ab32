"""Does what the command line asks: opens the model, runs each frame through it, and prints and saves the results."""

import argparse
import contextlib
import os
import signal
import sys
import time
from functools import partial
from types import ModuleType
from typing import Any, Callable, Iterator

import cv2
import numpy as np

from . import answer, check, drawing, media, npu_litert, npu_openvx, pictures, printing, saving, tensors

CHECK_DUMPS = "check-dumps"
STEPS = ("fitting", "NPU", "tail", "decoding")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def open_npu(model: ModuleType, options: argparse.Namespace) -> Any:
    """Opens a .tflite in LiteRT. A .nb is opened in KSNN where there is a library for it, and otherwise in OpenVX."""
    if options.is_tflite:
        # --check runs the known input itself, and says more about the outcome.
        return npu_litert.Npu(
            model, options.nb, options.delegate, skip_check=options.no_check or options.check
        )
    folder, name = os.path.split(os.path.splitext(options.nb)[0])
    library = options.library or os.path.join(folder, f"libnn_{name}.so")
    if os.path.isfile(library):
        try:
            from . import npu_ksnn
        except ImportError as error:
            raise ValueError(f"{error}; install KSNN 1.4's wheel, on the board") from None
        return npu_ksnn.Npu(model, options.nb, library)
    if os.path.isfile(npu_openvx.LIBRARY) and not options.library:
        return npu_openvx.Npu(model, options.nb)
    raise ValueError(
        f"{library} is missing; give --library the .so that KSNN's converter wrote, or leave that option out "
        "and build the OpenVX back end with `make -C c NPU=openvx`"
    )


def run_frame(
    model: ModuleType, npu: Any, make_input: Callable, size: tuple, options: argparse.Namespace
) -> tuple:
    """Returns the NPU's outputs, the result, and the milliseconds of each step."""
    times = [time.perf_counter()]
    tensor = make_input()
    times.append(time.perf_counter())
    outputs = npu.run(tensor)
    times.append(time.perf_counter())
    parts = answer.parts_of(model, outputs, options.score)
    times.append(time.perf_counter())
    result = answer.result_of(model, parts, size, options.score, options.iou, options.max_results)
    times.append(time.perf_counter())
    return outputs, result, np.diff(times) * 1000


def report(model: ModuleType, result: Any, options: argparse.Namespace, *first_lines: str) -> None:
    warning = printing.cap_warning(model, result, options.max_results)
    if warning:
        print(f"warning: {warning}", file=sys.stderr)
    say(*first_lines, *printing.lines(model, result))


def drawn(model: ModuleType, picture: np.ndarray, result: Any) -> np.ndarray:
    """Returns a copy of the BGR picture with the result on it."""
    canvas = cv2.cvtColor(picture, cv2.COLOR_BGR2RGB)
    drawing.PAINTERS[model.DECODE](canvas, result, model.NAMES)
    return cv2.cvtColor(canvas, cv2.COLOR_RGB2BGR)


def passes_check(model: ModuleType, npu: Any, outputs: list, options: argparse.Namespace) -> bool:
    lines, differing = check.compare(model, options.file, outputs, npu.levels if options.is_tflite else None)
    say(*lines)
    if not differing and not model.CHECK_IS_BLIND:
        say("check passed: the outputs match prep's simulation")
        return True
    if differing:
        say(f"check FAILED: {differing} of {len(outputs)} outputs differ from prep's simulation")
    else:
        say(f"check cannot tell: {check.BLIND}")
    if not options.dump:
        saving.dump(CHECK_DUMPS, outputs)
    network, flag = ("", "") if options.is_tflite else (f' and "{options.nb}"', " --compiled MODEL.nb")
    say(
        f'Bring the folder "{options.dump or CHECK_DUMPS}"{network} to the machine that has prep, and run',
        f"  prep board compare OUT FOLDER{flag}",
    )
    return False


def say(*lines: str) -> None:
    sys.stdout.buffer.write("".join(line + "\n" for line in lines).encode(errors="replace"))  # in any locale
    sys.stdout.buffer.flush()


def run_once(model: ModuleType, options: argparse.Namespace) -> bool:
    if options.file.endswith(".bin"):
        tensor = tensors.read_input(model, options.file)
        make_input, size = (lambda: tensor), model.PREPROCESSING.frame
    else:
        picture = pictures.read_picture(options.file)
        make_input, size = partial(answer.to_input, model, picture), picture.shape
    npu = open_npu(model, options)
    outputs, result, _ = run_frame(model, npu, make_input, size, options)  # it also warms the caches
    if options.dump:
        saving.dump(options.dump, outputs)
    report(model, result, options)
    if options.labels:
        saving.write_labels(options.labels, options.file, result)
    if options.save:
        saving.write_drawing(options.save, drawn(model, picture, result))
        print(f"wrote {options.save}", file=sys.stderr)
    if options.check and not passes_check(model, npu, outputs, options):
        return False
    if options.repeat:
        mean = np.mean(
            [run_frame(model, npu, make_input, size, options)[2] for _ in range(options.repeat)], 0
        )
        say(*(f"time {step} {milliseconds:.2f} ms" for step, milliseconds in zip(STEPS, mean)))
        total = mean.sum()
        say(f"time total {total:.2f} ms, {1000 / total:.1f} frames a second, the mean of {options.repeat}")
    return True


@contextlib.contextmanager
def stopping_once() -> Iterator[Callable]:
    """Makes the first stop signal raise `KeyboardInterrupt`, and ignores later ones so that a video gets finished.

    Gives a function that begins to ignore them at once.
    """
    before = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    heeded = [number for number in STOP_SIGNALS if before[number] != signal.SIG_IGN]  # nohup ignores SIGHUP

    def ignore() -> None:
        for number in heeded:
            signal.signal(number, signal.SIG_IGN)

    def stop(*_: Any) -> None:
        ignore()
        raise KeyboardInterrupt

    try:
        for number in heeded:
            signal.signal(number, stop)
        yield ignore
    finally:
        for number in heeded:
            signal.signal(number, before[number])


def run_stream(model: ModuleType, options: argparse.Namespace) -> None:
    """Runs to the end of the video, or until a stop signal. However it ends, the frames drawn so far are saved."""
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(media.Stream(options.file)) as stream:
        npu, recording = open_npu(model, options), media.Recording(options.save, stream.rate)
        with stopping_once() as ignore_signals:
            try:
                for number, picture in enumerate(stream.frames()):
                    make_input = partial(answer.to_input, model, picture)
                    result = run_frame(model, npu, make_input, picture.shape, options)[1]
                    if options.save:
                        recording.add(drawn(model, picture, result))
                    report(model, result, options, f"frame {number}")
            finally:
                ignore_signals()
                recording.close()
                if recording.count:
                    print(f"wrote {recording.count} frames to {options.save}", file=sys.stderr)


def run(model: ModuleType, options: argparse.Namespace) -> bool:
    """Returns False if `--check` did not pass. Any other failure raises `OSError` or `ValueError`."""
    if not media.is_stream(options.file):
        return run_once(model, options)
    run_stream(model, options)
    return True
