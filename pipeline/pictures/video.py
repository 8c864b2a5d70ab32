"""Video files in and out, a frame at a time. In memory a frame is a picture: uint8, in RGB order."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from pipeline import limits
from pipeline.errors import Refused, printable, quoted
from pipeline.portable import video

_INDEXED = video.COUNTED | {".mkv", ".webm"}  # These have an index, by which a reader can seek.
_SEEK_FROM = 250  # frames ahead; x264 puts its key frames at most so far apart

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # silent


@dataclass(frozen=True)
class Video:
    path: Path
    rate: float  # frames a second
    stated_frames: int  # 0 where the file does not say; some formats only estimate it
    pixels: int  # of one frame

    def frames(self) -> Iterator[np.ndarray]:
        """Yields the frames, turned upright where the file says how."""
        with _capture(self.path) as capture:
            while (frame := capture.read()[1]) is not None:
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def frames_at(self, numbers: Iterable[int]) -> Iterator[tuple[int, np.ndarray]]:
        """Yields the frames with these rising numbers, each with its number, as far as the file has them."""
        with _capture(self.path) as capture:
            position = 0
            for number in numbers:
                if number - position > _SEEK_FROM and self.path.suffix.lower() in _INDEXED:
                    capture.set(cv2.CAP_PROP_POS_FRAMES, position := number)
                for _ in range(number - position):
                    capture.grab()
                if (frame := capture.read()[1]) is None:
                    return
                position = number + 1
                yield number, cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)

    def stored(self) -> tuple[int, float]:
        """Returns the number of frames that the file holds, and the time of the last one in seconds."""
        return video.stored_frames(_name(self.path))

    def ends_early(self, decoded: int) -> bool:
        """Returns whether frames are missing, given the number that `frames` yielded."""
        return video.ends_early(_name(self.path), self.rate, self.stated_frames, decoded)


def open_video(path: Path) -> Video:
    with _capture(path) as capture:
        found = Video(path, *video.stated(capture))
        limits.require_within(quoted(path), found.pixels, limits.PICTURE_PIXELS, "pixels", "scale it down")
        if not capture.read()[0]:
            raise Refused(
                f"{quoted(path)} is cut off, damaged or not a video that OpenCV reads; convert it to H.264, "
                "for example with: ffmpeg -i FILE video.mp4"
            )
    return found


@contextmanager
def writing(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds a frame to an .mp4 file. The first frame sets the size.

    OpenCV does not report a write that fails, so the finished file is read back. Raises OSError if it is short.
    """
    writer = cv2.VideoWriter()
    sides: list[int] = []
    added = 0

    def add(frame: np.ndarray) -> None:
        nonlocal added
        if not sides:
            sides.extend(side + side % 2 for side in frame.shape[1::-1])  # the codec needs even sides
            if not writer.open(_name(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), rate, sides):
                raise Refused(
                    f"OpenCV cannot write a video {sides[0]} wide and {sides[1]} high; check that the disk "
                    "has room, or scale the video down"
                )
        writer.write(cv2.cvtColor(cv2.resize(frame, sides), cv2.COLOR_RGB2BGR))
        added += 1

    try:
        yield add
    finally:
        writer.release()
    with _capture(path) as capture:
        readable = sum(iter(capture.grab, False))
    if readable < added:
        raise OSError(f"only {readable} of its {added} frames reached the disk, which may be full")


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
