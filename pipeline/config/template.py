"""Writes a config as commented TOML."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import Refused, printable, quoted
from pipeline.tasks.task import Setting


@dataclass(frozen=True)
class Entry:
    name: str
    value: Setting
    why: str = ""
    guess: bool = False
    on: bool = True  # otherwise it is written as a comment, to show what could be set


@dataclass(frozen=True)
class Table:
    name: str
    why: str
    keys: Sequence[Entry]
    on: bool = True
    comments: Sequence[str] = ()  # lines after the keys

    @property
    def values(self) -> dict[str, Setting]:
        return {key.name: key.value for key in self.keys if key.on}


def as_toml(heading: Sequence[str], tables: Sequence[Table]) -> str:
    blocks = [[f"# {line}" for line in heading], *(_lines(table) for table in tables)]
    return "\n\n".join("\n".join(block) for block in blocks).replace("\x7f", "\\u007f") + "\n"


def _lines(table: Table) -> Iterator[str]:
    yield _line(f"[{table.name}]", table.why, table.on)
    for key in table.keys:
        why = f"guess: {key.why}" if key.guess else key.why
        yield _line(f"{key.name} = {json.dumps(key.value, ensure_ascii=False)}", why, table.on and key.on)
    yield from (f"# {comment}" for comment in table.comments)


def _line(text: str, why: str, on: bool) -> str:
    return ("" if on else "# ") + text + (f"  # {why}" if why else "")


def path_from(config: Path, target: Path) -> str:
    """How a config at that place names `target`."""
    place = target.resolve() if target.name in ("", "..") else target.parent.resolve() / target.name
    text = os.path.relpath(place, config.parent.resolve())
    if "\\" in text or printable(text) != text or min(text) < " ":
        raise Refused(
            f"{quoted(target)}: a config cannot hold a path with a backslash or control character; rename it"
        )
    return str(place) if text.startswith("~") else text
