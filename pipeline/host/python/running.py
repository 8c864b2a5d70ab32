"""Does what the command line asks: opens the model, runs each frame through it, and prints and saves the results."""

import argparse
import contextlib
import os
import signal
import sys
import time
from typing import Any, Callable, Iterator

import model
import numpy as np

import check
import drawing
import fit
import media
import npu_litert
import npu_openvx
import pictures
import printing
import saving
import tensors
from answer import decoded, through_tail
from cap import Cap

CHECK_DUMPS = "check-dumps"
STEPS = ("fitting", "NPU", "tail", "decoding")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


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


def run_frame(npu: Any, make_input: Callable, size: tuple, options: argparse.Namespace, cap: Cap) -> tuple:
    """The NPU's outputs, the decoded answer, and the milliseconds of each step."""
    times = [time.perf_counter()]
    tensor = make_input()
    times.append(time.perf_counter())
    outputs = npu.run(tensor)
    times.append(time.perf_counter())
    results = through_tail(outputs, options.score)
    times.append(time.perf_counter())
    answer = decoded(results, size, options.score, options.iou, cap)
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


def run_once(options: argparse.Namespace) -> bool:
    if options.file.endswith(".bin"):
        tensor = tensors.read_input(options.file)
        make_input, size = (lambda: tensor), model.FRAME
    else:
        picture = pictures.read_picture(options.file)
        make_input, size = feeding(picture)
    npu, cap = open_npu(options), Cap(options.max_results)
    outputs, answer, _ = run_frame(npu, make_input, size, options, cap)  # it also warms the caches
    if options.dump:
        saving.dump(options.dump, outputs)
    say(*printing.lines(answer))
    if options.labels:
        saving.write_labels(options.labels, options.file, answer)
    if options.save:
        saving.write_drawing(options.save, drawing.drawn(picture, answer))
        print(f"wrote {options.save}", file=sys.stderr)
    if options.check and not passes_check(npu, outputs, options):
        return False
    if options.repeat:
        mean = np.mean([run_frame(npu, make_input, size, options, cap)[2] for _ in range(options.repeat)], 0)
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


def run_stream(options: argparse.Namespace) -> None:
    """Runs to the end of the video, or until a stop signal. However it ends, the frames drawn so far are saved."""
    with contextlib.suppress(KeyboardInterrupt), contextlib.closing(media.Stream(options.file)) as stream:
        npu, recording = open_npu(options), media.Recording(options.save, stream.rate)
        with stopping_once() as ignore_signals:
            try:
                for number, picture in enumerate(stream.frames()):
                    make_input, size = feeding(picture)
                    answer = run_frame(npu, make_input, size, options, Cap(options.max_results))[1]
                    if options.save:
                        recording.add(drawing.drawn(picture, answer))
                    say(f"frame {number}", *printing.lines(answer))
            finally:
                ignore_signals()
                recording.close()
                if recording.count:
                    print(f"wrote {recording.count} frames to {options.save}", file=sys.stderr)


def run(options: argparse.Namespace) -> bool:
    """Returns False if `--check` did not pass. Any other failure raises `OSError` or `ValueError`."""
    if not media.is_stream(options.file):
        return run_once(options)
    run_stream(options)
    return True
