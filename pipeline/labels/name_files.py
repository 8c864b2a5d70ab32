"""Finds the file that names the classes of a folder of label files. Each exporter keeps it in its own place."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.config import data_yaml
from pipeline.config.names import names_in, names_of
from pipeline.errors import Refused, quoted
from pipeline.labels.dataset import SPLITS, spelling

# These come from labelImg, Darknet, CVAT, Roboflow, labelme, makesense, PaddleDetection and Label Studio.
_LISTS = """
    classes.txt _classes.txt predefined_classes.txt class_names.txt class_list.txt names.txt obj.names.txt
    labels.txt labelmap.txt label_map.txt label_list.txt notes.json
""".split()
_LIST_SUFFIXES = (".names", ".labels")
_PARTS = {"images", "labels", "obj", "obj_train_data", "obj_valid_data", "obj_test_data", *SPLITS}
_LEVELS_ABOVE = 2  # the folders above a data set in which a data.yaml for it may lie


@dataclass(frozen=True)
class Described:
    """Holds what a data set says about its label files."""

    names: dict[int, str] = field(default_factory=dict)  # "" for a class that is counted but not named
    kpt_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def described_by(settings: data_yaml.DataYaml) -> Described:
    names = names_of(settings) or dict.fromkeys(range(settings.class_count), "")
    return Described(names, settings.keys.kpt_shape)


def is_name_list(file: Path) -> bool:
    return file.name.lower() in _LISTS or file.suffix.lower() in _LIST_SUFFIXES


def yaml_files(folder: Path) -> list[Path]:
    return [file for file in _files(folder) if file.suffix.lower() in data_yaml.SUFFIXES]


def find_names(labels: Path, picture: Path, given: Path, known: Described) -> Described:
    """Looks for names from the folder of `labels` up to the top of the data set, and just above that.

    `picture` is one of the labelled pictures, `given` is the folder that the user named, and `known` is returned
    if no file has names. A data.yaml that lists the picture comes first, and otherwise the nearest file.
    """
    inside = _data_set_folders(labels, given)
    above = inside[-1].parents[:_LEVELS_ABOVE]
    listing, own, guessed, warnings = list[Path](), list[Path](), list[Path](), list[str]()
    found: dict[Path, Described] = {}
    for folder in dict.fromkeys([*inside, Path(os.path.abspath(picture.parent)), *above]):
        for file in _files(folder):
            try:
                described, lists_picture = _read(file, picture)
            except Refused as refusal:
                if folder not in above:
                    warnings.append(f"class names were looked for in a file that cannot be read: {refusal}")
                continue
            if any(described.names.values()):
                found[file] = described
                if lists_picture or folder not in above:
                    (listing if lists_picture else own).append(file)
                elif folder == above[0]:
                    guessed.append(file)
    if not (files := [*listing, *own] or guessed):
        return replace(known, warnings=tuple(warnings))
    taken = found[files[0]]
    warnings = list(_doubts(files, found, is_guess=files is guessed))
    note = f"The labels' class names are from {quoted(files[0])}."
    return Described(taken.names, known.kpt_shape or taken.kpt_shape, (note,), tuple(warnings))


def _doubts(files: list[Path], found: dict[Path, Described], *, is_guess: bool) -> Iterator[str]:
    first = found[files[0]].names
    way_out = "give a data.yaml with the right `names` as DATA"
    if is_guess:
        yield (
            f"the labels' class names were taken from {quoted(files[0])}, which lies above the data set and does "
            f"not list its pictures, so that is a guess; to be sure, {way_out}"
        )
    for file in files[1:]:
        if any(
            spelling(first.get(number, name)) != spelling(name) for number, name in found[file].names.items()
        ):
            yield (
                f"{quoted(files[0])} and {quoted(file)} name the classes differently, and the first was used, "
                f"which is a guess; remove the wrong one, or {way_out}"
            )


def _data_set_folders(labels: Path, given: Path) -> list[Path]:
    """Returns the folders from `labels` up to the top of the data set, which is above images/, labels/ and splits."""
    folders, top = [Path(os.path.abspath(labels))], Path(os.path.abspath(given))
    while (last := folders[-1]) != last.parent and (
        top in last.parents or last.name.lower() in _PARTS or last.parent.name.lower() == "labels"
    ):
        folders.append(last.parent)
    return folders if top in folders else [top, *folders]


def _read(file: Path, picture: Path) -> tuple[Described, bool]:
    """Returns what a file says, and whether it is a data.yaml that lists the picture."""
    if file.suffix.lower() in data_yaml.SUFFIXES and b"names" in file.read_bytes():
        settings = data_yaml.read_data_yaml(file, "DATA")
        places = (
            place for entry in (*settings.val, *settings.other_splits) for place in settings.places(entry)[:1]
        )
        folders = {folder.resolve() for folder in Path(os.path.abspath(picture)).parents}
        return described_by(settings), any(place.resolve() in folders for place in places)
    if file.suffix.lower() == ".json":
        with suppress(Refused):  # anyone's notes may have this name
            return Described(names_in(file, "DATA")), False
    elif is_name_list(file):
        return Described(names_in(file, "DATA")), False
    return Described(), False


def _files(folder: Path) -> list[Path]:
    """Returns the files that may hold names, and none for a folder that is absent or cannot be listed."""
    return [
        file
        for file in sorted(folder.glob("[!.]*"))
        if (is_name_list(file) or file.suffix.lower() in data_yaml.SUFFIXES)
        and file.is_file()
        and os.access(file, os.R_OK)
    ]
