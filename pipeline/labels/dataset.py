"""Labelled pictures, whichever files they came from."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypedDict

from pipeline.portable.fit import Size

Kind = Literal["boxes", "masks", "keypoints", "classes"]

# The subfolders that may hold the pictures to score, the best first.
SPLITS = ("val", "valid", "validation", "val2017", "test", "train", "train2017")


class RunLengths(TypedDict):
    """A mask in COCO's run-length encoding (RLE)."""

    size: tuple[int, int]
    counts: str | list[int]


@dataclass(frozen=True)
class Wanted:
    """What the model gives, which the labels must fit."""

    kind: Kind
    classes: int | None  # None where the model gives class numbers, and does not say how many it has
    names: Sequence[str] = ()  # by class number; empty where the model has none
    keypoints: int = 0  # of each object
    kept_classes: Sequence[int] = ()  # the only ones that are scored; empty for all


@dataclass(frozen=True)
class Label:
    """One object, or the class of a whole picture."""

    where: str  # its file and line, for messages
    category: int
    box: tuple[float, ...] = ()  # left, top, width, height
    polygons: Sequence[Sequence[float]] = ()  # each x, y, x, y, ...
    mask: RunLengths | None = None
    keypoints: Sequence[float] = ()  # x, y and visibility of each; 0 is not labelled
    area: float | None = None
    crowd: bool = False

    @property
    def has_mask(self) -> bool:
        return bool(self.polygons or self.mask)

    @property
    def has_keypoints(self) -> bool:
        return any(visibility > 0 for visibility in self.keypoints[2::3])


@dataclass(frozen=True)
class Labelled:
    path: Path
    labels: Sequence[Label]
    stated_size: Size | None = None  # of the picture that was labelled, where the labels say
    is_unturned: bool = False  # the labels are known to be for the picture as stored, before its EXIF turn


@dataclass(frozen=True)
class DataSet:
    source: Path
    pictures: Sequence[Labelled]
    categories: dict[int, str]  # every category that the data lists; "" where it has no name
    # What a category is: the model's class number, an id of the data's own, or a folder's place in sorted order.
    numbering: Literal["classes", "ids", "sorted"]
    stated_classes: int | None = None  # how many classes the data says that it has, where they are numbered
    in_fractions: bool = False  # of the picture's sides; otherwise in pixels
    notes: list[str] = field(default_factory=list)  # how the files were read
    warnings: list[str] = field(default_factory=list)

    def labels(self) -> Iterator[Label]:
        return (label for picture in self.pictures for label in picture.labels)


def spelling(name: str) -> str:
    """Returns the form in which class names are compared. macOS stores an accent as a character of its own."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", name)).strip().casefold()


def split_in(folder: Path) -> Path | None:
    """The subfolder to score, where a folder is split into those for training and for validation."""
    inside = {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir()}
    return next((inside[name] for name in SPLITS if name in inside), None)
