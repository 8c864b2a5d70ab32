"""Writes calibration/: the pictures fitted as at run time, losslessly, and dataset.txt."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from pipeline.calibration.choose import Choice
from pipeline.errors import printable
from pipeline.output import paths
from pipeline.output.manifest import CalibrationRecord
from pipeline.pictures.files import encode, read_picture
from pipeline.portable.preprocessing import Preprocessing, to_images
from pipeline.progress import track

_WHITE = 254.99  # a Resize between white pixels, in float32


def write_calibration(
    out: Path, choice: Choice, preprocessing: Preprocessing, count: int, *, full_range: bool
) -> CalibrationRecord:
    """With `full_range`, some pixel is 255 also behind the Resize, whose range Acuity gives to the input.

    That is what makes every toolkit choose scale 1 and zero point 0 for an input of pixels.
    """
    folder = out / paths.CALIBRATION
    folder.mkdir()
    sources, notes, white = {}, list(choice.notes), not full_range
    for number, path in enumerate(track(choice.calibration, "Writing calibration files")):
        frame = preprocessing.to_frame(read_picture(path))
        white = white or _fitted(frame, preprocessing).max() >= _WHITE
        sources[write_frame(folder, number, frame, preprocessing)] = printable(path.name)
    if not white:
        patched = with_white_patch(frame, preprocessing)
        name = write_frame(folder, min(len(sources), count - 1), patched, preprocessing)
        sources[name] = printable(path.name)
        notes.append(f"no picture reaches 255, so {name} has a white patch, which gives the input scale 1")
    (out / paths.DATASET).write_text("".join(f"{name}\n" for name in sources))
    unseen = tuple(printable(path.name) for path in choice.unseen)
    return CalibrationRecord(
        sources, unseen, tuple(notes), choice.unseen_scenes, choice.unseen_of_known_scenes
    )


def write_frame(folder: Path, number: int, frame: np.ndarray, preprocessing: Preprocessing) -> str:
    """Gives the file's name."""
    if preprocessing.apply == "host":
        np.save(folder / (name := f"{number:04}.npy"), preprocessing.to_input(frame))
    else:
        (folder / (name := f"{number:04}.png")).write_bytes(encode(frame))
    return name


def _fitted(frame: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    return (
        preprocessing.fit.apply(frame.astype(np.float32), preprocessing.network)
        if preprocessing.resizes
        else frame
    )


def with_white_patch(frame: np.ndarray, preprocessing: Preprocessing) -> np.ndarray:
    """The patch is in the middle, which every fit keeps, and wide enough to outlast the Resize."""
    size, network = preprocessing.frame, preprocessing.network
    reach = 2 + 2 * max(size.height // network.height, size.width // network.width)
    row, column = size.height // 2, size.width // 2
    patched = frame.copy()
    patched[max(row - reach, 0) : row + reach, max(column - reach, 0) : column + reach] = 255
    return patched


def read_input(path: Path, preprocessing: Preprocessing) -> np.ndarray:
    """The model's input for a calibration file."""
    return (
        np.load(path)
        if preprocessing.apply == "host"
        else preprocessing.to_input(read_frame(path, preprocessing))
    )


def read_frame(path: Path, preprocessing: Preprocessing) -> np.ndarray:
    """The frame that a calibration file holds."""
    if preprocessing.apply != "host":
        return read_picture(path)[..., : preprocessing.input_channels]
    values = to_images(np.load(path), preprocessing.layout)[0]
    pixels = np.rint((values * preprocessing.std + preprocessing.mean) * preprocessing.divide_by).astype(
        np.uint8
    )
    return pixels[..., ::-1] if preprocessing.color == "bgr" else pixels


class Lazy(Sequence[np.ndarray]):
    """Arrays that are made from their files when asked for, so that memory does not grow with the pictures."""

    def __init__(self, paths: Sequence[Path], load: Callable[[Path], np.ndarray]) -> None:
        self._paths, self._load = paths, load

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return self._load(self._paths[index])
