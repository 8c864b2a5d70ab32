"""Reads a config file, and words every mistake in it with its key."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from pipeline.config.rules import conflicts
from pipeline.config.schema import Config, Section
from pipeline.errors import Refused, nearest, quoted
from pipeline.text.files import read_text


def read_config(path: Path, *, model: Path | None = None, images: Path | None = None) -> Config:
    """`model` and `images` come from the command line, and take the place of the file's."""
    return config_in(config_text(path), path, model=model, images=images)


def config_text(path: Path) -> str:
    if path.suffix.lower() == ".onnx":
        raise Refused(f"{quoted(path)} is a model, not a config; write one for it with `prep init`")
    return read_text(path, "config")


def config_in(text: str, path: Path, *, model: Path | None = None, images: Path | None = None) -> Config:
    """Reads the text as that of a config at `path`."""
    document = _parse(text, path)
    for section, key, value in (("model", "path", model), ("calibration", "images", images)):
        if value is not None and isinstance(document.setdefault(section, {}), dict):
            document[section][key] = value
    document.setdefault("model", {})
    try:
        config = Config.model_validate(document, context=path.parent)
    except ValidationError as invalid:
        raise _refusal(path, map(_worded, invalid.errors())) from None
    if problems := list(conflicts(config)):
        raise _refusal(path, problems)
    return config


def sections() -> dict[str, type[Section]]:
    """The tables that have fixed keys."""
    return {
        name: kind
        for name, field in Config.model_fields.items()
        for kind in (field.annotation, *get_args(field.annotation))
        if isinstance(kind, type) and issubclass(kind, Section)
    }


def _refusal(path: Path, problems: Iterable[str]) -> Refused:
    return Refused("\n  ".join([f"in {quoted(path)}:", *problems]))


def _parse(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise _refusal(path, ["it is nested too deeply to be a config"]) from None
    except ValueError as error:
        number = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1 if number else -1].strip()[:200]
        hint = "Text goes in straight quotes, and true and false are lower case"
        if odd := re.search(r"[^\t -~]", line.partition("=")[0]):
            hint = f"The key holds {odd[0]!a}, which may not show; type it again, or put a name in quotes"
        if "\\" in line:
            hint = (
                "In double quotes a backslash is an escape: write a Windows path with / or in single quotes"
            )
        raise _refusal(path, [f"not valid TOML: {error}: {line}", hint]) from None


def _worded(error: ErrorDetails) -> str:
    where, kind, value = error["loc"], error["type"], error["input"]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in where)[1:]
    key = re.sub(r"(mean|std)\[\d+\]$", r"\1", key)
    if kind == "extra_forbidden":
        return f"{key}: {_unknown(str(where[0]), str(where[-1]), top=len(where) == 1)}"
    if kind == "missing":
        return f"{key}: missing; add it under [{where[0]}]"
    if kind == "value_error":
        return f"{key}: {error['ctx']['error']}"
    if kind == "literal_error":
        choices = re.findall(r"'([^']+)'", error["ctx"]["expected"])
        hint = nearest(str(value), choices)
        listing = "" if hint.startswith("choose") else f" (of {', '.join(choices)})"
        return f"{key}: no choice {quoted(value)}; {hint}{listing}"
    if len(where) == 1:
        return f"{key}: write it as " + (
            "[[edit]], once for each edit" if key == "edit" else f"a table, [{key}]"
        )
    return f"{key}: {error['msg'].removeprefix('Input ').replace('valid integer', 'whole number')}, not {value!r}"


def _unknown(section: str, name: str, *, top: bool) -> str:
    tables = sections()
    homes = [f"[{table}]" for table, kind in tables.items() if name in kind.model_fields]
    if homes:
        return f"no such key here; it belongs under {' or '.join(homes)}"
    if top:
        return f"no such section; {nearest(name, Config.model_fields)}"
    return f"no such key; {nearest(name, tables[section].model_fields)}"
