"""`outputs.names`: the names of a model's classes, or its characters."""

from collections.abc import Sequence
from pathlib import Path

from pipeline.config.text_file import read_text
from pipeline.errors import Refused, quoted


def read_names(given: Path | Sequence[str], *, are_characters: bool) -> tuple[str, ...]:
    """A file has one on each line. A space is a character, and no part of a name's ends."""
    if not isinstance(given, Path):
        return tuple(given)
    lines = read_text(given, "outputs.names").split("\n")
    names = tuple(filter(None, lines if are_characters else map(str.strip, lines)))
    if not names:
        raise Refused(f"{quoted(given)} is empty; write one name on each line", key="outputs.names")
    return names
