"""Video files in and out, a frame at a time. In memory a frame is a picture: uint8, in RGB order."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pipeline import limits
from pipeline.errors import Refused, printable, quoted

SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .wmv .flv .3gp .h264 .h265 .mjpeg .gif".split()
)

_USUAL_RATE = 25.0  # frames a second, for a file that states none

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # silent


@dataclass(frozen=True)
class Video:
    path: Path
    rate: float  # frames a second
    stated_frames: int  # 0 where the file does not say; some formats only estimate it

    def frames(self) -> Iterator[np.ndarray]:
        """Turned upright, where the file says how."""
        with _capture(self.path) as capture:
            while (frame := capture.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)


def open_video(path: Path) -> Video:
    with _capture(path) as capture:
        pixels = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH) * capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        limits.require_within(quoted(path), pixels, limits.PICTURE_PIXELS, "pixels", "scale it down")
        if not capture.read()[0]:
            raise Refused(
                f"{quoted(path)} is cut off, damaged or not a video that OpenCV reads; convert it to H.264, "
                "for example with: ffmpeg -i FILE video.mp4"
            )
        rate, count = capture.get(cv2.CAP_PROP_FPS), capture.get(cv2.CAP_PROP_FRAME_COUNT)
    return Video(path, rate if 0 < rate <= 1000 else _USUAL_RATE, int(count) if 0 < count < 2**31 else 0)


@contextmanager
def writing(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds a frame to an .mp4 file. The first frame sets the size."""
    writer = cv2.VideoWriter()
    sides: list[int] = []

    def add(frame: np.ndarray) -> None:
        if not sides:
            sides.extend(side + side % 2 for side in frame.shape[1::-1])  # the codec needs even sides
            if not writer.open(_name(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, sides):
                raise Refused(
                    f"OpenCV cannot write a video {sides[0]} wide and {sides[1]} high; scale it down"
                )
        writer.write(cv2.cvtColor(cv2.resize(frame, sides), cv2.COLOR_RGB2BGR))

    try:
        yield add
    finally:
        writer.release()


@contextmanager
def _capture(path: Path) -> Iterator[cv2.VideoCapture]:
    capture = cv2.VideoCapture(_name(path), cv2.CAP_FFMPEG)
    try:
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        yield capture
    finally:
        capture.release()


def _name(path: Path) -> str:
    """Absolute, since FFmpeg takes "12:30.mp4" for a protocol. OpenCV crashes on a name that is not text."""
    name = str(path.absolute())
    if printable(name) != name:
        raise Refused(f"{quoted(name)}: OpenCV needs a video's path in UTF-8; rename it")
    return name
