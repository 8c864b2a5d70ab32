"""Pictures, videos and cameras: in, and out for `--save`."""

import os
import re
from typing import Any, Iterator

import cv2
import numpy as np

PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".ppm", ".tif", ".tiff", ".webp")
CODECS = {".mp4": "mp4v", ".mov": "mp4v", ".mkv": "mp4v", ".avi": "MJPG"}  # of the videos that are written
VIDEOS = (*CODECS, ".m4v", ".webm", ".mpg", ".mpeg", ".ts", ".wmv", ".flv", ".h264", ".h265", ".mjpeg")
USUAL_RATE = 25  # frames a second, where the source does not say


def is_camera(source: str) -> bool:
    is_index = re.fullmatch("[0-9]{1,4}", source) and not os.path.isfile(source)
    return bool(is_index or re.fullmatch("/dev/video[0-9]+", source))


def is_stream(source: str) -> bool:
    return is_camera(source) or _suffix(source) in VIDEOS


def read_picture(path: str) -> np.ndarray:
    contents = np.fromfile(path, np.uint8)
    picture = cv2.imdecode(contents, cv2.IMREAD_COLOR) if contents.size else None
    if picture is None:
        raise ValueError(f"{path} is cut off, damaged or not a picture")
    return picture


def saved_path(source: str, given: str) -> str:
    """The file that `--save` means. Whatever is not named like a picture or a video is a folder."""
    if source.endswith(".bin"):
        raise ValueError("input0.bin is no picture to draw on")
    suffixes = tuple(CODECS) if is_stream(source) else PICTURES
    if _suffix(given) not in PICTURES + VIDEOS:
        stem = "camera" if is_camera(source) else os.path.splitext(os.path.basename(source))[0]
        given = os.path.join(given, stem + suffixes[0])
    if _suffix(given) not in suffixes:
        raise ValueError("give a folder, or a file that ends in one of " + ", ".join(suffixes))
    if os.path.exists(given) and os.path.exists(source) and os.path.samefile(given, source):
        raise ValueError(f"it would replace {source}; give another name")
    return given


def write_picture(path: str, picture: np.ndarray, suffix: str = "") -> None:
    with open(path, "wb") as file:
        file.write(cv2.imencode(suffix or _suffix(path), picture)[1].tobytes())


class Stream:
    """A video or a camera, and the video of its drawn frames. Close it, or that video may not play."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._writer: Any = None
        if is_camera(source):
            self._capture = cv2.VideoCapture(int(source.replace("/dev/video", "")))
        else:
            os.stat(source)  # OpenCV would not say that it is missing
            self._capture = cv2.VideoCapture(os.path.abspath(source))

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

    def save(self, path: str, frame: np.ndarray) -> None:
        if self._writer is None:
            rate = self._capture.get(cv2.CAP_PROP_FPS)
            codec = int.from_bytes(CODECS[_suffix(path)].encode(), "little")
            rate = rate if 0 < rate < 1000 else USUAL_RATE
            self._writer = cv2.VideoWriter(os.path.abspath(path), codec, rate, frame.shape[1::-1])
            if not self._writer.isOpened():
                raise ValueError(
                    f"OpenCV cannot write {path}; check its folder, or try a name that ends in .avi"
                )
        self._writer.write(frame)

    def close(self) -> None:
        self._capture.release()
        if self._writer is not None:
            self._writer.release()


def _suffix(path: str) -> str:
    return os.path.splitext(path)[1].lower()
