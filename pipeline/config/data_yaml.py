"""Reads Ultralytics' data.yaml. Its paths are often those of the machine on which the model was trained."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

import yaml
from pydantic import BaseModel, ValidationError

from pipeline.calibration.find import as_on_disk
from pipeline.errors import Refused, quoted
from pipeline.text.files import read_text

SUFFIXES = (".yaml", ".yml")

_FORMS = {
    "path": "a folder",
    "val": "a folder, a .txt list of pictures, or a list of those",
    "nc": "the number of classes",
    "names": "a list of names, or a name for each class number",
    "kpt_shape": "the number of keypoints and 2 or 3, as in [17, 3]",
}


class _Keys(BaseModel):
    path: str = ""
    val: str | list[str] = ""
    nc: str = ""
    names: list[str] | dict[int, str] | str = ""  # a string is the path of a file of names
    kpt_shape: tuple[int, int] | None = None


@dataclass(frozen=True)
class DataYaml:
    file: Path
    keys: _Keys
    other_splits: Sequence[str]  # the paths under `train` and `test`

    @property
    def val(self) -> list[str]:
        return _paths(self.keys.val)

    @property
    def class_count(self) -> int:
        """Returns `nc`, or 0 where that is not a number."""
        return int(self.keys.nc) if re.fullmatch(r"\d{1,6}", self.keys.nc) else 0

    def places(self, written: str, beside: Sequence[Path] = ()) -> list[Path]:
        """Returns the existing places to which a path in this file may lead, the likeliest first.

        A path in a list of pictures is first looked for `beside` that list.
        """
        roots, path = [*beside, *self._roots()], _as_path(written)
        # A last part alone, such as "images", could be the training pictures.
        is_foreign = PureWindowsPath(written).anchor or path.parts[:1] == ("..",)
        ends = [end for end in _ends(path) if len(end.parts) > 1 or (is_foreign and len(path.parts) == 2)]
        return _existing(root / end for end in (path, *ends) for root in roots)

    def find(self, written: str, where: str, way_out: str, beside: Sequence[Path] = ()) -> Path:
        """Returns the likeliest of those places, and refuses a path that leads to none."""
        if places := self.places(written, beside):
            return places[0]
        root = [*beside, *self._roots()][0]
        raise Refused(f"{where}: no folder or file {quoted(written)} in {quoted(root)}; {way_out}")

    def is_literal(self, written: str, place: Path) -> bool:
        """Returns whether a path leads to this place as it is written, and stays in the file's own folder."""
        literal = Path(os.path.abspath(self.file.parent / _as_path(self.keys.path) / _as_path(written)))
        return (
            literal.is_relative_to(os.path.abspath(self.file.parent)) and literal.resolve() == place.resolve()
        )

    def _roots(self) -> list[Path]:
        """Returns the folders that `path` may mean. One from another machine may end as the right one does."""
        here, path = self.file.parent, _as_path(self.keys.path)
        if not path.parts:
            return [here]
        above, ends = here / "..", _ends(path)
        inside = [here / end for end in (path, *ends)]
        return _existing([*inside, here, path, *(above / end for end in (path, *ends))])


def read_document(file: Path, what: str) -> object:
    """Returns a YAML file's content with every value as text, so that a class named "no" or "007" keeps its name."""
    # Text that was copied from a web page has no-break spaces, which YAML does not take for spaces.
    text = read_text(file, what).replace("\N{NO-BREAK SPACE}", " ")
    try:
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{quoted(file)}, line {mark.line + 1}" if mark else quoted(file)
        raise Refused(
            f"{where} is not YAML: {getattr(error, 'problem', 'it cannot be read')}; mend it"
        ) from None


def read_data_yaml(file: Path, what: str) -> DataYaml:
    """`what` is the key or the argument that named the file, for messages."""
    document = read_document(file, what)
    if not isinstance(document, dict):
        raise Refused(f"{quoted(file)} is not a data.yaml; that has the keys `val` and `names`")
    given = {key: value for key, value in document.items() if value not in ("", "null", "~")}
    try:
        keys = _Keys.model_validate({"val": given.get("valid", given.get("validation", ""))} | given)
    except ValidationError as error:
        key = str(error.errors()[0]["loc"][0])
        raise Refused(f"{quoted(file)}: {key} must be {_FORMS[key]}") from None
    if keys.kpt_shape and not (keys.kpt_shape[0] > 0 and keys.kpt_shape[1] in (2, 3)):
        raise Refused(f"{quoted(file)}: kpt_shape must be {_FORMS['kpt_shape']}")
    return DataYaml(file, keys, [*_paths(given.get("train")), *_paths(given.get("test"))])


def _paths(value: object) -> list[str]:
    return [one for one in (value if isinstance(value, list) else [value]) if one and isinstance(one, str)]


def _as_path(written: str) -> Path:
    return Path(os.path.expanduser(written.replace("\\", "/")))


def _ends(path: Path) -> list[Path]:
    """Returns what is left of a path without its first parts, the longest first."""
    return [Path(*path.parts[start:]) for start in range(1, len(path.parts))]


def _existing(places: Iterable[Path]) -> list[Path]:
    """Returns those that exist, and each only once."""
    distinct: dict[str, Path] = {}
    for place in filter(os.path.exists, map(as_on_disk, places)):
        distinct.setdefault(os.path.realpath(place), place)
    return list(distinct.values())
