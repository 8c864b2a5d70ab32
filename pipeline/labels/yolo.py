"""Pictures with a label file each, as Ultralytics and Darknet keep them."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from pipeline.calibration.find import as_on_disk, find_pictures, passed_over
from pipeline.errors import Refused, and_more, quoted
from pipeline.labels.dataset import DataSet, Labelled, Wanted, split_in
from pipeline.labels.name_files import Described, find_names, is_name_list
from pipeline.labels.yolo_lines import KeypointShape, read_lines


def read_folder(folder: Path, images: Path | None, wanted: Wanted) -> DataSet:
    """`folder` holds images/ and labels/, or is one of those two, or holds pictures with their labels."""
    if images:
        labels = folder / "labels" if (folder / "labels").is_dir() else folder
        labels = labels / images.name if (labels / images.name).is_dir() else labels
        place, base = images, images if images.is_dir() else None

        def label_of(picture: Path) -> Path:
            name = picture.relative_to(base) if base else picture.name
            return as_on_disk((labels / name).with_suffix(".txt"))

        pictures = find_pictures(images, "--images")
    else:
        place = _subfolder(folder, "images") or _swapped(folder, "labels", "images", within=2) or folder
        place, label_of = split_in(place) or place, label_file
        pictures = find_pictures(place, "DATA")
    described = find_names(label_of(pictures[0]).parent, pictures[0], folder, Described())
    data = read_pictures(folder, pictures, described, wanted, label_of)
    data.notes.insert(0, f"The pictures are those in {quoted(place)}.")
    data.warnings.extend(passed_over(place, "DATA"))
    return data


def _keypoint_shape(described: Described, wanted: Wanted) -> KeypointShape | None:
    """Returns the shape that the data states, or else the one that the model suggests."""
    if stated := described.kpt_shape:
        return KeypointShape(stated[0], stated[1:], "kpt_shape", is_required=True)
    if not wanted.keypoints:
        return None
    return KeypointShape(wanted.keypoints, (2, 3), "the model", is_required=wanted.kind == "keypoints")


def label_file(picture: Path) -> Path:
    """In labels/ in place of the path's last images/, or else beside the picture."""
    beside = as_on_disk(picture.with_suffix(".txt"))
    folder = _swapped(picture.parent, "images", "labels")
    apart = as_on_disk(folder / beside.name) if folder else beside
    return beside if beside.is_file() and not apart.is_file() else apart


def has_label_folder(folder: Path) -> bool:
    """Returns whether a folder of pictures lies in an images/ that has a labels/ beside it."""
    places = (at for path in (folder, Path(os.path.abspath(folder))) for at in (path, *path.parents))
    return any(at.name.lower() == "images" and _subfolder(at.parent, "labels") for at in places)


def read_pictures(
    source: Path,
    pictures: Sequence[Path],
    described: Described,
    wanted: Wanted,
    label_of: Callable[[Path], Path] = label_file,
) -> DataSet:
    shape = _keypoint_shape(described, wanted)
    files = {picture: label_of(picture) for picture in pictures}
    present = {picture: file for picture, file in files.items() if file.is_file()}
    if not present:
        raise Refused(
            f"{quoted(source)}: no picture has a label file. That of {quoted(pictures[0])} would be "
            f"{quoted(files[pictures[0]])}; keep images/ and labels/ side by side, or give the folder of labels "
            "as DATA and the pictures as --images"
        )
    labelled = [
        Labelled(picture, list(read_lines(file, shape)) if picture in present else [])
        for picture, file in files.items()
    ]
    used = {label.category: "" for picture in labelled for label in picture.labels}
    data = DataSet(
        source,
        labelled,
        used | described.names,
        "classes",
        stated_classes=len(described.names) or None,
        in_fractions=True,
        notes=list(described.notes),
        warnings=list(described.warnings),
    )
    if missing := [quoted(picture) for picture in files if picture not in present]:
        finding = f"{and_more(missing)} has no label file, and counts as a picture with nothing in it"
        (data.warnings if len(missing) > len(present) else data.notes).append(f"{finding}.")
    if missing and (strays := _strays(present.values())):
        data.warnings.append(f"{and_more(strays)} belongs to none of the pictures; is it misnamed?")
    return data


def _strays(files: Iterable[Path]) -> list[str]:
    known = set(files)
    found = (file for folder in {file.parent for file in known} for file in folder.iterdir())
    return sorted(
        quoted(file)
        for file in found
        if file.suffix.lower() == ".txt"
        and file not in known
        and not is_name_list(file)
        and not file.name.startswith(".")
    )


def _subfolder(folder: Path, name: str) -> Path | None:
    return next((path for path in folder.iterdir() if path.name.lower() == name and path.is_dir()), None)


def _swapped(folder: Path, old: str, new: str, within: int | None = None) -> Path | None:
    """The path with `new` for its last folder named `old`, which is among the last `within`."""
    for path in (folder, Path(os.path.abspath(folder))):  # the working directory may hold the name
        for at in [path, *path.parents][:within]:
            if at.name.lower() == old:
                return (_subfolder(at.parent, new) or at.with_name(new)) / path.relative_to(at)
    return None
