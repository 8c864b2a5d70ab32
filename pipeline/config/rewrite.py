"""Changes keys in the text of a config, and keeps its comments and its layout."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit

from pipeline.config.schema import Config
from pipeline.config.template import path_from
from pipeline.tasks.task import Setting

Changes = Mapping[str, Setting | None]  # by keys such as "input.height"; None removes one

_SHORT_LIST = 4  # a longer one gets a line for each item


def with_changes(text: str, changes: Changes, heading: Sequence[str] = ()) -> str:
    """`heading` has lines of comment for the top, where the comments of removed keys go too."""
    document = tomlkit.parse(text.rstrip("\n") + "\n")
    removed: list[str] = []
    for key, value in changes.items():
        section, name = key.split(".")
        if value is None:
            removed += _removed(document.get(section, {}), section, name)
            continue
        if section not in document:
            document[section] = tomlkit.table()
        table: Any = document[section]
        table[name] = value
        if isinstance(value, list) and len(value) > _SHORT_LIST:
            table[name].multiline(True)
    comments = "".join(f"# {line}\n" for line in (*heading, *removed))
    return comments + "\n" * bool(comments) + tomlkit.dumps(document)


def _removed(table: Any, section: str, name: str) -> list[str]:
    """Takes a key out, and returns a line that keeps its comment, if it had one."""
    if name not in table:
        return []
    old = table.pop(name)
    return (
        [f"Removed: {section}.{name} = {old.as_string()}  {old.trivia.comment}"] if old.trivia.comment else []
    )


def moved(text: str, config: Config, old: Path, new: Path) -> str:
    """Mends the relative paths in the text of the config at `old`, so that they hold for a config at `new`."""
    if old.parent.resolve() == new.parent.resolve():
        return text
    document: Any = tomlkit.parse(text)
    places = [
        (document.get(section, {}), getattr(config, section))
        for section in ("model", "outputs", "calibration")
    ]
    for table, parsed in (*places, *zip(document.get("edit", ()), config.edit, strict=True)):
        for name in list(table):
            value = getattr(parsed, name)
            file, *function = value if isinstance(value, tuple) else (value,)  # as `outputs.scorer` has both
            if isinstance(file, Path) and not table[name].startswith(("/", "~")):
                table[name] = ":".join([path_from(new, file), *function])
    return tomlkit.dumps(document)
