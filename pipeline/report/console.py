"""Standard output, with markup off: users' names stay text."""

import json
import sys
from collections.abc import Iterable, Sequence

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.progress import PipeConsole


def _console() -> Console:
    # A pipe has no width, and what reads it wants whole lines.
    return PipeConsole(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def say(text: str = "", style: str = "") -> None:
    _console().print(Text(_plain(text), style), soft_wrap=True)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(_plain(cell)) for cell in row))
    _console().print(grid)


def print_json(result: object) -> None:
    """Prints dataclasses, paths and plain containers."""
    _console().out(json.dumps(to_jsonable_python(result, inf_nan_mode="null"), indent=2))
