"""Ultralytics' data.yaml. Its paths are often those of the machine on which the model was trained."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

import yaml
from pydantic import BaseModel, ValidationError

from pipeline.config.text_file import read_text
from pipeline.errors import Refused, quoted
from pipeline.labels import yolo
from pipeline.labels.dataset import DataSet, Wanted
from pipeline.labels.yolo_lines import KeypointShape
from pipeline.pictures.calibration.find import find_pictures, passed_over

_FORMS = {
    "path": "a folder",
    "val": "a folder, a .txt list of pictures, or a list of those",
    "names": "a list of names, or a name for each class number",
    "kpt_shape": "the number of keypoints and 2 or 3, as in [17, 3]",
}


class _Settings(BaseModel):
    path: str = ""
    val: str | list[str] = ""
    names: list[str] | dict[int, str] | str = ""
    kpt_shape: tuple[int, int] | None = None


def read_yaml(file: Path, images: Path | None, wanted: Wanted) -> DataSet:
    settings = _settings(file)
    roots = [file.parent]
    if settings.path:
        roots[:0] = filter(Path.is_dir, _places(settings.path, [file.parent, file.parent / "..", Path()]))
    if not (images or settings.val):
        raise Refused(f"{quoted(file)} has no `val`; add it, or give the pictures to score as --images")
    entries = [settings.val] if isinstance(settings.val, str) else settings.val
    places = [images] if images else [_find(entry, roots, f"{quoted(file)}: val") for entry in entries]
    key = "--images" if images else f"{quoted(file)}: val"
    pictures = [
        picture
        for place in places
        for picture in (_listed(place, roots) if place.suffix.lower() == ".txt" else _in_folder(place, key))
    ]
    shape = yolo.shape_of(wanted)
    if settings.kpt_shape:
        shape = KeypointShape(settings.kpt_shape[0], settings.kpt_shape[1:], "kpt_shape", is_required=True)
    data = yolo.read_pictures(file, pictures, _names(file, settings, roots), shape)
    data.notes.insert(0, f"The pictures are those in {', '.join(map(quoted, places))}.")
    data.warnings.extend(warning for place in places for warning in passed_over(place, key))
    return data


def _settings(file: Path) -> _Settings:
    try:
        # This loader leaves every value as text, so that a class named "no" or "007" keeps its name.
        document = yaml.load(read_text(file, "DATA"), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{quoted(file)}, line {mark.line + 1}" if mark else quoted(file)
        raise Refused(
            f"{where} is not YAML: {getattr(error, 'problem', 'it cannot be read')}; mend it"
        ) from None
    if not isinstance(document, dict):
        raise Refused(f"{quoted(file)} is not a data.yaml; that has the keys `val` and `names`")
    given = {key: value for key, value in document.items() if value not in ("", "null", "~")}
    try:
        settings = _Settings.model_validate({"val": given.get("valid", given.get("validation", ""))} | given)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise Refused(f"{quoted(file)}: {key} must be {_FORMS[key]}") from None
    if settings.kpt_shape and not (settings.kpt_shape[0] > 0 and settings.kpt_shape[1] in (2, 3)):
        raise Refused(f"{quoted(file)}: kpt_shape must be {_FORMS['kpt_shape']}")
    return settings


def _names(file: Path, settings: _Settings, roots: Sequence[Path]) -> dict[int, str]:
    names = settings.names
    if isinstance(names, str):
        return yolo.read_names(_find(names, roots, f"{quoted(file)}: names")) if names else {}
    return names if isinstance(names, dict) else dict(enumerate(names))


def _in_folder(place: Path, key: str) -> list[Path]:
    """Ultralytics also takes the folder above images/."""
    return find_pictures(place / "images" if (place / "images").is_dir() else place, key)


def _listed(listing: Path, roots: Sequence[Path]) -> list[Path]:
    lines = enumerate(map(str.strip, read_text(listing, "list of pictures").splitlines()), 1)
    pictures = [
        _find(line, [listing.parent, *roots], f"{quoted(listing)}, line {number}")
        for number, line in lines
        if line and not line.startswith("#")
    ]
    if not pictures:
        raise Refused(f"{quoted(listing)} lists no pictures; give one path a line")
    return pictures


def _find(written: str, roots: Sequence[Path], where: str) -> Path:
    for place in _places(written, roots, and_its_ends=True):
        if os.path.exists(place):
            return place
    raise Refused(
        f"{where}: no folder or file {quoted(written)} in {quoted(roots[0])}; correct the path, or give the "
        "pictures as --images"
    )


def _places(written: str, roots: Sequence[Path], *, and_its_ends: bool = False) -> Iterator[Path]:
    """Where a path may lead. One from another machine or folder may still end as the right one does."""
    path = Path(os.path.expanduser(written.replace("\\", "/")))
    yield from (root / path for root in roots)
    if and_its_ends:
        parts = path.parts
        is_foreign = PureWindowsPath(written).anchor or parts[:1] == ("..",)
        # A last part alone, such as "images", could be the training pictures.
        for start in range(1, max(len(parts) - 1, 2 if is_foreign else 0)):
            yield from (root.joinpath(*parts[start:]) for root in roots if parts[start:])
