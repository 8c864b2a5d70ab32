"""Reads files of class names, for `outputs.names` and for the labels of `prep eval`."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter, ValidationError

from pipeline.config import data_yaml
from pipeline.errors import Refused, quoted
from pipeline.text.files import read_text

_KEY = "outputs.names"
_NAMES: TypeAdapter[list[str] | dict[int, str]] = TypeAdapter(
    list[str] | dict[int, str], config=ConfigDict(coerce_numbers_to_str=True)
)


def read_names(given: Path | Sequence[str], *, are_characters: bool) -> tuple[str, ...]:
    """Returns the names of a model's classes, or its characters, of which a space may be one."""
    if not isinstance(given, Path):
        return tuple(given)
    if are_characters and given.suffix.lower() not in (*data_yaml.SUFFIXES, ".json"):
        names = dict(enumerate(filter(None, read_text(given, _KEY).split("\n"))))
    else:
        names = names_in(given, _KEY)
    if not names:
        raise Refused(f"{quoted(given)} is empty; write one name on each line", key=_KEY)
    if missing := set(range(len(names))) - names.keys():
        raise Refused(f"{quoted(given)} has no name for class {min(missing)}; number them from 0", key=_KEY)
    return tuple(names[number] for number in range(len(names)))


def names_in(file: Path, what: str) -> dict[int, str]:
    """Returns the names by class number, from a YAML or JSON file or from one with a name on each line."""
    if file.suffix.lower() == ".json":
        return _in_json(file, what)
    if file.suffix.lower() not in data_yaml.SUFFIXES:
        return _in_lines(file, what)
    document = data_yaml.read_document(file, what)
    if isinstance(document, dict) and document.get("names"):
        return names_of(data_yaml.read_data_yaml(file, what))
    return _numbered(document, file, what)


def names_of(settings: data_yaml.DataYaml) -> dict[int, str]:
    """Returns a data.yaml's names, of which there may be none."""
    names, where = settings.keys.names, f"{quoted(settings.file)}: names"
    if not isinstance(names, str):
        return _numbered(names, settings.file, "names")
    if not names:
        return {}
    return _in_lines(settings.find(names, where, "correct the path, or list the names as [cat, dog]"), where)


def _in_lines(file: Path, what: str) -> dict[int, str]:
    """Lines may begin with their class numbers, as in "0 cat", if every line does and the first is 0."""
    lines = list(filter(None, map(str.strip, read_text(file, what).splitlines())))
    matches = (re.fullmatch(r"(\d{1,6})[\s:,]+(\S.*)", line) for line in lines)
    numbered = {int(match[1]): match[2] for match in matches if match}
    # In "0 stars", "1 star" and "2 stars" the numbers belong to the names, which would be alike without them.
    are_distinct = len(set(numbered.values())) > 0.9 * len(lines)
    return (
        numbered if len(numbered) == len(lines) and 0 in numbered and are_distinct else dict(enumerate(lines))
    )


def _in_json(file: Path, what: str) -> dict[int, str]:
    """Hugging Face keeps the names under `id2label`, and Label Studio under `categories`."""
    try:
        document = json.loads(read_text(file, what))
    except (ValueError, RecursionError) as error:
        raise Refused(f"{quoted(file)} is not JSON: {error}; mend it", key=what) from None
    if isinstance(document, dict):
        document = next(
            (document[key] for key in ("names", "id2label", "categories") if key in document), document
        )
    if isinstance(document, list) and all(isinstance(one, dict) for one in document):
        document = {str(one.get("id")): one.get("name") for one in document}
    return _numbered(document, file, what)


def _numbered(document: object, file: Path, what: str) -> dict[int, str]:
    try:
        names = _NAMES.validate_python(document)
    except ValidationError:
        raise Refused(
            f"{quoted(file)} holds no class names; give it the key `names`, with a list of them", key=what
        ) from None
    return names if isinstance(names, dict) else dict(enumerate(names))
