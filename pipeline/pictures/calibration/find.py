"""The picture files that `calibration.images` or a command names: a folder, a list file or one picture."""

import json
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from pipeline import limits
from pipeline.config.text_file import read_text
from pipeline.errors import Refused, listed, nearest, quoted
from pipeline.output import paths
from pipeline.pictures.files import SUFFIXES

_KEY = "calibration.images"
_MANIFEST_KEYS = {"format", "inputs", "outputs", "files"}
_UNREAD = frozenset(".heic .heif .hif .avif .jxl .jp2 .gif .dng .cr2 .cr3 .nef .arw .orf .raf .rw2".split())


def find_pictures(place: Path, key: str = _KEY) -> list[Path]:
    """`key` is the config key or the argument that named `place`, for messages."""
    if not place.exists():
        raise Refused(f"{key}: no folder or file {quoted(place)}; {_way_out(place)}")
    if place.is_dir():
        found = in_folder(place, SUFFIXES)
    else:
        found = iter([place]) if place.suffix.lower() in SUFFIXES else _in_list(place, key)
    pictures = list(islice(found, limits.PICTURES_LISTED + 1))
    limits.require_within(
        key, len(pictures), limits.PICTURES_LISTED, "or more pictures", "give a part of them"
    )
    if not pictures:
        none = f"{key}: {quoted(place)} has no pictures; prep reads {' '.join(sorted(SUFFIXES))}"
        raise Refused("\n".join([none, *passed_over(place, key)]))
    return pictures


def passed_over(place: Path, key: str = _KEY) -> tuple[str, ...]:
    """A warning, if `place` is a folder with photos in formats that prep does not read."""
    counts = Counter(path.suffix.lower() for path in in_folder(place, _UNREAD))
    if not counts:
        return ()
    kinds = listed([f"{count} {suffix[1:].upper()}" for suffix, count in counts.most_common()])
    return (
        f"{key}: passed over {kinds} file{'s' if counts.total() > 1 else ''} in {quoted(place)}, which prep "
        "cannot read; convert them to JPEG or PNG, for example with ImageMagick: "
        f"mogrify -format jpg *{counts.most_common(1)[0][0]}",
    )


def in_folder(folder: Path, suffixes: Collection[str]) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _is_skipped(Path(parent, name)))
        for name in sorted(files):
            if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                yield Path(parent, name)


def _is_skipped(folder: Path) -> bool:
    """Whether it is hidden, or one that a run wrote. A data set may have a manifest.json of its own."""
    if folder.name.startswith((".", "__MACOSX")) or re.search(r"\.failed(\.\d+)?$", folder.name):
        return True
    try:
        manifest = json.loads((folder / paths.MANIFEST).read_bytes())
    except (OSError, ValueError, RecursionError):
        return False
    return isinstance(manifest, dict) and manifest.keys() >= _MANIFEST_KEYS


def _in_list(listing: Path, key: str) -> Iterator[Path]:
    for number, line in enumerate(read_text(listing, key).splitlines(), 1):
        # The vendor's lists may end a line with ", <class number>".
        name = re.sub(r"\s*,\s*\d*$", "", line.strip()).strip('"')
        path = listing.parent / name.replace("\\", "/")
        if os.path.isfile(path):
            yield path
        elif name and not name.startswith("#"):
            raise Refused(
                f"{key}: line {number} of {quoted(listing)}: no file {quoted(name)}; {_way_out(path)}"
            )


def _way_out(missing: Path) -> str:
    if any(re.fullmatch(r"[A-Za-z]:", part) for part in missing.parts):
        return "that is a Windows drive; give the path on this machine"
    if os.path.isdir(missing.parent):
        hint = nearest(missing.name, islice(sorted(os.listdir(missing.parent)), 5000))
        if hint.startswith("the nearest"):
            return hint
    return "paths are relative to the file that holds them"
