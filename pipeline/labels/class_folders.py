"""A folder with one subfolder of pictures for each class."""

from pathlib import Path

from pipeline.calibration.find import holds_drawings, in_folder, is_skipped, passed_over
from pipeline.errors import Refused, and_more, quoted
from pipeline.labels.dataset import SPLITS, DataSet, Label, Labelled, split_in
from pipeline.pictures.files import SUFFIXES

_FORM = "a classifier is scored on a folder with one subfolder of pictures for each class"


def read_class_folders(source: Path) -> DataSet:
    if not source.is_dir():
        raise Refused(f"DATA: {quoted(source)} is a file, and {_FORM}; give such a folder")
    folder, split = source, split_in(source)
    # A class may be named "train" too, but holds no folders of classes.
    if split and _subfolders(split) and all(path.name.lower() in SPLITS for path in _subfolders(source)):
        folder = split
    subfolders = _subfolders(folder)
    names = [path.name for path in subfolders]
    if {"images", "labels"} <= set(names):
        raise Refused(f"DATA: {quoted(folder)} holds images/ and labels/, and {_FORM}; give such a folder")
    are_numbers = all(name.isdecimal() for name in names) and len(set(map(int, names))) == len(names)
    numbers = list(map(int, names) if are_numbers else range(len(names)))
    pictures = [
        Labelled(picture, [Label(quoted(subfolder), number)])
        for number, subfolder in zip(numbers, subfolders, strict=True)
        for picture in in_folder(subfolder, SUFFIXES)
    ]
    if not pictures:
        raise Refused(f"DATA: {quoted(folder)} has no subfolder with pictures, and {_FORM}; sort them so")
    data = DataSet(
        source,
        pictures,
        dict(zip(numbers, names, strict=True)),
        "classes" if are_numbers else "sorted",
        notes=[f"The pictures are those in {quoted(folder)}."],
        warnings=list(passed_over(folder, "DATA")),
    )
    if loose := [quoted(path) for path in in_folder(folder, SUFFIXES) if path.parent == folder]:
        data.warnings.append(f"{and_more(loose)} is in no class's folder, and was not scored")
    return data


def _subfolders(folder: Path) -> list[Path]:
    """Sorted as torchvision's ImageFolder and Keras sort them."""
    return sorted(
        (path for path in folder.iterdir() if path.is_dir() and not _is_no_class(path)),
        key=lambda path: path.name,
    )


def _is_no_class(folder: Path) -> bool:
    """A hidden folder is no class, and nor is one that `prep run` or `prep try --save` wrote."""
    return is_skipped(folder) or (not any(in_folder(folder, SUFFIXES)) and holds_drawings(folder))
