"""The picture files that `calibration.images` names: a folder, a list file or one picture."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pipeline import limits
from pipeline.config.text_file import read_text
from pipeline.errors import Refused, nearest, quoted
from pipeline.pictures.files import SUFFIXES

_KEY = "calibration.images"


def find_pictures(place: Path) -> list[Path]:
    if not place.exists():
        raise Refused(f"{_KEY}: no folder or file {quoted(place)}; {_way_out(place)}")
    if place.is_dir():
        found = _in_folder(place)
    else:
        found = iter([place]) if place.suffix.lower() in SUFFIXES else _in_list(place)
    pictures = list(islice(found, limits.PICTURES_LISTED + 1))
    limits.require_within(
        _KEY, len(pictures), limits.PICTURES_LISTED, "or more pictures", "give a part of them"
    )
    if not pictures:
        raise Refused(f"{_KEY}: {quoted(place)} has no pictures; prep reads {' '.join(sorted(SUFFIXES))}")
    return pictures


def _in_folder(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(files):
            if not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES:
                yield Path(parent, name)


def _in_list(listing: Path) -> Iterator[Path]:
    for number, line in enumerate(read_text(listing, _KEY).splitlines(), 1):
        # The vendor's lists may end a line with ", <class number>".
        name = re.sub(r"\s*,\s*\d*$", "", line.strip()).strip('"')
        path = listing.parent / name.replace("\\", "/")
        if os.path.isfile(path):
            yield path
        elif name and not name.startswith("#"):
            raise Refused(
                f"{_KEY}: line {number} of {quoted(listing)}: no file {quoted(name)}; {_way_out(path)}"
            )


def _way_out(missing: Path) -> str:
    if any(re.fullmatch(r"[A-Za-z]:", part) for part in missing.parts):
        return "that is a Windows drive; give the path on this machine"
    if os.path.isdir(missing.parent):
        hint = nearest(missing.name, islice(sorted(os.listdir(missing.parent)), 5000))
        if hint.startswith("the nearest"):
            return hint
    return "paths are relative to the file that holds them"
