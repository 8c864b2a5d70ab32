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

SUFFIXES = frozenset(
    ".mp4 .m4v .mov .avi .mkv .webm .mpg .mpeg .ts .mts .wmv .flv .3gp .h264 .h265 .mjpeg .gif".split()
)

_COUNTED = frozenset(".mp4 .m4v .mov .3gp .avi".split())  # these state their frames, and others a duration
_INDEXED = _COUNTED | {".mkv", ".webm"}  # these have an index, by which a reader can seek
_LONGER_SOUND = 0.5  # seconds by which the sound, and so the stated duration, may outlast the frames
_LEAST_DECODED = 0.9  # of the stored frames; a video that was trimmed without encoding hides a few
_SEEK_FROM = 250  # frames ahead; x264 puts its key frames at most so far apart
_USUAL_RATE = 25.0  # frames a second, for a file that states none

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # silent


@dataclass(frozen=True)
class Video:
    path: Path
    rate: float  # frames a second
    stated_frames: int  # 0 where the file does not say; some formats only estimate it
    pixels: int  # of one frame

    def frames(self) -> Iterator[np.ndarray]:
        """Turned upright, where the file says how."""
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
        count, seconds = 0, 0.0
        with _capture(self.path) as capture:
            capture.set(cv2.CAP_PROP_FORMAT, -1)  # packets are counted without decoding them
            while capture.grab():
                count, seconds = count + 1, max(seconds, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
        return count, seconds

    def ends_early(self, decoded: int) -> bool:
        """Returns whether frames are missing, given the number that `frames` yielded."""
        if decoded >= self.stated_frames:
            return False
        stored, seconds = self.stored()
        if self.path.suffix.lower() not in _COUNTED:
            seconds += min(_LONGER_SOUND, seconds / 10)
        # Where the rate varies, only the time of the last frame can be compared with the stated count.
        reached = max(stored, round(seconds * self.rate) + 1)
        return reached < self.stated_frames or decoded < _LEAST_DECODED * stored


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
    stated = int(count) if 0 < count < 2**31 else 0
    return Video(path, rate if 0 < rate <= 1000 else _USUAL_RATE, stated, pixels)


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
