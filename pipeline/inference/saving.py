"""The files of `prep try --save`: each model's drawing side by side, under names that take nothing away."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from pipeline.errors import Refused, printable, quoted
from pipeline.output.staging import workspace
from pipeline.portable.drawing import caption
from pipeline.portable.saving import drawing_names

_WHITE = (255, 255, 255)
_GAP = 4  # pixels between the drawings


def side_by_side(titles: Sequence[str], drawings: Sequence[np.ndarray]) -> np.ndarray:
    """Pictures of one size, each under its title."""
    columns = []
    for title, drawing in zip(titles, drawings, strict=True):
        heading = np.full((max(14, drawing.shape[1] // 36), drawing.shape[1], 3), _WHITE, np.uint8)
        caption(heading, title, 0, 0, _WHITE)
        column = np.vstack([heading, drawing])
        columns += [np.full((len(column), _GAP, 3), _WHITE, np.uint8), column]
    return np.hstack(columns[1:])


def saved_names(inputs: Sequence[Path], folder: Path) -> dict[Path, str]:
    """Chooses a name in `folder` for each input. No two are alike, even in another case, and none is an input's.

    Each has MARK before its suffix, so only an earlier drawing is ever replaced.
    """
    place = folder.resolve()
    paths = (at for path in inputs for at in (path.resolve(), path.parent.resolve() / path.name))
    taken = {path.name.casefold() for path in paths if path.parent == place}
    names = {}
    for path in inputs:
        choices = drawing_names(printable(path.stem), path.suffix.lower())
        names[path] = next(
            name for name in choices if name.casefold() not in taken and not (folder / name).is_dir()
        )
        taken.add(names[path].casefold())
    return names


@contextmanager
def reporting_failure(saved: Path) -> Iterator[None]:
    """Turns a failed write into a refusal that names the drawing by the path that it was to have."""
    try:
        yield
    except OSError as error:
        raise Refused(
            f"{quoted(saved)} could not be written: {error.strerror or error}. Nothing was saved or replaced; "
            "make room, or give another folder",
            key="--save",
        ) from None


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A place to write files, which go into `folder` only when all are there."""
    is_new = not os.path.lexists(folder)
    if not (nearest := next(filter(os.path.lexists, (folder, *folder.parents)))).is_dir():
        raise Refused(f"--save: {quoted(nearest)} is a file; give a folder")
    try:
        with workspace(folder / "try") as scratch:
            yield scratch
            for file in scratch.iterdir():
                file.replace(folder / file.name)
    except BaseException:
        if is_new:
            with suppress(OSError):
                folder.rmdir()
        raise
