"""Finds the pictures that `calibration.images` or a command names: a folder, a list, a picture or a video."""

import json
import os
import re
import unicodedata
from collections import Counter, deque
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline import limits
from pipeline.calibration.frames import USUAL_FRAMES, save_frames
from pipeline.errors import Refused, listed, nearest, quoted
from pipeline.output import paths
from pipeline.pictures.files import SUFFIXES, is_drawing
from pipeline.portable.saving import MARK
from pipeline.portable.video import SUFFIXES as VIDEOS
from pipeline.text.files import read_text

_KEY = "calibration.images"
_MANIFEST_KEYS = {"format", "inputs", "outputs", "files"}
_UNREAD = frozenset(".heic .heif .hif .avif .jxl .jp2 .gif .dng .cr2 .cr3 .nef .arw .orf .raf .rw2".split())
_SAVE_FRAMES = "save its frames in a folder, for example with: ffmpeg -i FILE -vf fps=2 FOLDER/%05d.png"


@contextmanager
def pictures_in(place: Path, key: str = _KEY, most_frames: int = USUAL_FRAMES) -> Iterator[list[Path]]:
    """Gives the picture files that `place` names. Those of a video are frames that last as long as the block."""
    if not (videos := videos_in(place)):
        yield find_pictures(place, key)
        return
    with TemporaryDirectory(prefix="prep-frames-") as folder:
        yield save_frames(videos, Path(folder), most_frames)


def videos_in(place: Path) -> list[Path]:
    """Returns the video that `place` is, or the videos in it if it is a folder without pictures."""
    if place.is_dir():
        return [] if any(in_folder(place, SUFFIXES)) else list(in_folder(place, VIDEOS - _UNREAD))
    return [place] if place.is_file() and place.suffix.lower() in VIDEOS else []


def find_pictures(place: Path, key: str = _KEY) -> list[Path]:
    """`key` is the config key or the argument that named `place`, for messages."""
    if not place.exists():
        raise Refused(f"{key}: no folder or file {quoted(place)}; {_way_out(place)}")
    found = in_folder(place, SUFFIXES) if place.is_dir() else _in_file(place, key)
    pictures = list(islice(found, limits.PICTURES_LISTED + 1))
    limits.require_within(
        key, len(pictures), limits.PICTURES_LISTED, "or more pictures", "give a part of them"
    )
    if not pictures:
        none = f"{key}: {quoted(place)} has no pictures; prep reads {' '.join(sorted(SUFFIXES))}"
        raise Refused("\n".join([none, *passed_over(place, key), *_held_instead(place)]))
    return pictures


def _in_file(file: Path, key: str) -> Iterator[Path]:
    """A file is one picture, or a list of pictures."""
    suffix = file.suffix.lower()
    if suffix in VIDEOS:
        raise Refused(f"{quoted(file)} is a video, and pictures are needed here; {_SAVE_FRAMES}", key=key)
    if suffix in _UNREAD:
        raise Refused(f"prep cannot read the format of {quoted(file)}; convert it to JPEG or PNG", key=key)
    return iter([file]) if suffix in SUFFIXES else _in_list(file, key)


def _held_instead(folder: Path) -> Iterator[str]:
    """Says why the videos and drawings in a folder without pictures do not count."""
    if clip := next(in_folder(folder, VIDEOS - _UNREAD), None):
        yield f"{quoted(clip)} is a video, and pictures are needed here; {_SAVE_FRAMES}"
    if holds_drawings(folder):
        yield f"Files named *{MARK}.* are prep's own drawings, and are passed over."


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
    """Yields the files with these suffixes at any depth, except for prep's own drawings."""
    return (file for file in _walk(folder, suffixes) if not is_drawing(file))


def holds_drawings(folder: Path) -> bool:
    return any(map(is_drawing, _walk(folder, SUFFIXES | VIDEOS)))


def as_on_disk(path: Path) -> Path:
    """Returns the path with its accents spelled as on the disk, since macOS stores "é" as two characters."""
    if str(path).isascii() or os.path.lexists(path):
        return path
    folder = as_on_disk(path.parent)
    spellings = (folder / unicodedata.normalize(form, path.name) for form in ("NFC", "NFD"))
    return next(filter(os.path.lexists, spellings), folder / path.name)


def _walk(top: Path, suffixes: Collection[str]) -> Iterator[Path]:
    """Visits each folder once. Linked folders come last, so that a file keeps its own path if it has one."""
    waiting, visited = deque([top]), set[str]()
    while waiting:
        for parent, names, files in os.walk(waiting.popleft()):
            if (real := os.path.realpath(parent)) in visited:
                names.clear()
                continue
            visited.add(real)
            names[:] = sorted(name for name in names if not is_skipped(Path(parent, name)))
            links = filter(Path.is_symlink, (Path(parent, name) for name in names))
            waiting.extend(link for link in links if not _leads_up(link))
            for name in sorted(files):
                if not name.startswith(".") and Path(name).suffix.lower() in suffixes:
                    yield Path(parent, name)


def _leads_up(link: Path) -> bool:
    """Returns whether a link leads to a folder above it, which holds pictures that were not asked for."""
    target = link.resolve()
    return any(above.resolve().is_relative_to(target) for above in Path(os.path.abspath(link)).parents)


def is_skipped(folder: Path) -> bool:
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
        path = as_on_disk(listing.parent / name.replace("\\", "/"))
        if is_drawing(path):
            continue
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
