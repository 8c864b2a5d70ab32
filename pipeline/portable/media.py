"""Reads videos and cameras, and writes the video of their drawn frames."""

import contextlib
import os
import re
import sys
from typing import Any, Iterator

import cv2
import numpy as np

from . import saving, video
from .libraries import MOST_PIXELS

CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # of the videos that are written


def is_camera(source: str) -> bool:
    is_index = re.fullmatch("[0-9]{1,4}", source) and not os.path.isfile(source)
    return bool(is_index or re.fullmatch("/dev/video[0-9]+", source))


def is_stream(source: str) -> bool:
    return is_camera(source) or saving.suffix_of(source) in video.SUFFIXES


def saved_path(source: str, given: str) -> str:
    """Returns the file that `--save` means. Whatever is not named like a picture or a video is a folder."""
    if source.endswith(".bin"):
        raise ValueError("input0.bin is no picture to draw on")
    if os.path.isdir(given) or saving.suffix_of(given) not in {*saving.PICTURES, *video.SUFFIXES}:
        stem, suffix = ("camera", ".mp4") if is_camera(source) else os.path.splitext(os.path.basename(source))
        return saving.name_in(given, stem, suffix.lower(), source)
    suffixes = tuple(CODECS) if is_stream(source) else saving.PICTURES
    if saving.suffix_of(given) not in suffixes:
        raise ValueError("give a folder, or a file that ends in one of " + ", ".join(suffixes))
    saving.require_free_for_drawing(given, source)
    return given


class Stream:
    """A video or a camera. Close it when you are done."""

    def __init__(self, source: str) -> None:
        self._source = source
        if is_camera(source):
            self._capture = cv2.VideoCapture(int(source.replace("/dev/video", "")))
        else:
            os.stat(source)  # OpenCV would not say that it is missing
            self._capture = cv2.VideoCapture(_for_opencv(source))
            if hasattr(cv2, "CAP_PROP_ORIENTATION_AUTO"):  # from OpenCV 4.5 on
                self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self.rate, self._stated, pixels = video.stated(self._capture)
        if pixels > MOST_PIXELS:
            raise ValueError(f"{source} is over the limit of {MOST_PIXELS} pixels; scale it down")

    def frames(self) -> Iterator[np.ndarray]:
        count = 0
        while True:
            is_read, frame = self._capture.read()
            if not is_read:
                break
            count += 1
            yield frame
        if is_camera(self._source):
            fault = (
                "stopped giving pictures" if count else "gives no picture; `ls /dev/video*` lists the cameras"
            )
            raise ValueError(f"camera {self._source} {fault}")
        if not count:
            raise ValueError(f"{self._source} is cut off, damaged or not a video that this OpenCV reads")
        if video.ends_early(_for_opencv(self._source), self.rate, self._stated, count):
            print(
                f"warning: {self._source} ends after {count} of its {self._stated} frames; it may be cut off",
                file=sys.stderr,
            )

    def close(self) -> None:
        self._capture.release()


class Recording:
    """A video that is being written. `close` checks it and puts it at its path, unless it has no frame."""

    def __init__(self, path: str, rate: float) -> None:
        self._path, self._rate, self.count = path, rate, 0
        self._writer: Any = None
        self._finishing = contextlib.ExitStack()

    def add(self, frame: np.ndarray) -> None:
        if self._writer is None:
            self._draft = _for_opencv(self._finishing.enter_context(saving.drawing_draft(self._path)))
            codec = int.from_bytes(CODECS[saving.suffix_of(self._path)].encode(), "little")
            self._writer = cv2.VideoWriter(self._draft, codec, self._rate, frame.shape[1::-1])
            if not self._writer.isOpened():
                raise saving.not_written(self._path, "OpenCV cannot open it; try a name that ends in .avi")
        self._writer.write(frame)
        self.count += 1

    def close(self) -> None:
        if self._writer is not None:
            self._writer.release()
        with contextlib.suppress(_Empty), self._finishing:
            if not self.count:
                raise _Empty
            # OpenCV reports no failed write, so the file is read back.
            readable = video.stored_frames(self._draft)[0]
            if readable < self.count:
                cause = f"only {readable} of its {self.count} frames can be read back; is the disk full?"
                raise saving.not_written(self._path, cause)


class _Empty(Exception):
    """Discards the draft of a video that has no frame."""


def _for_opencv(path: str) -> str:
    """Makes a path absolute, since FFmpeg takes "12:30.mp4" for a protocol. OpenCV crashes on one that is not text."""
    path = os.path.abspath(path)
    if re.search("[\ud800-\udfff]", path):
        raise ValueError(f"{path!a}: OpenCV needs a video's path in UTF-8; rename it")
    return path
