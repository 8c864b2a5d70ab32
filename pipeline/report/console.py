"""Standard output, with markup off: users' names stay text."""

import json
import re
import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from pydantic_core import to_jsonable_python
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pipeline.progress import SCREEN_WIDTH, PipeConsole

_on_screen = ContextVar("on_screen", default=False)


@contextmanager
def screen() -> Iterator[None]:
    """Within this block, prose and tables keep to SCREEN_WIDTH, or to the terminal's width if that is less."""
    token = _on_screen.set(True)
    try:
        yield
    finally:
        _on_screen.reset(token)


def _console() -> Console:
    # A pipe has no width, and what reads it wants whole lines.
    made = PipeConsole(markup=False, highlight=False, emoji=False, width=None if sys.stdout.isatty() else 200)
    if _on_screen.get():
        made.width = min(made.width, SCREEN_WIDTH)
    return made


def _plain(text: str) -> str:
    return "".join(char if char.isprintable() or char == "\n" else repr(char)[1:-1] for char in text)


def say(text: str = "", style: str = "", *, indent: int = 0) -> None:
    """Prints prose. On a `screen` it wraps, and `indent` spaces open each further line."""
    if _on_screen.get():
        width = _console().width
        text = "\n".join(_wrapped(part, width, indent) for part in _plain(text).split("\n"))
    line(text, style)


def line(text: str, style: str = "") -> None:
    """Prints text that must stay whole, such as a command to copy."""
    _console().print(Text(_plain(text), style), soft_wrap=True)


def _wrapped(text: str, width: int, indent: int) -> str:
    """Never breaks a path, a `command` or a key = value, so that each can be copied."""
    joined = re.sub(r"`[^`]*`| = ", lambda whole: whole[0].replace(" ", "\0"), text)
    lines = textwrap.fill(
        joined, width, subsequent_indent=" " * indent, break_long_words=False, break_on_hyphens=False
    )
    return lines.replace("\0", " ")


def table(headers: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=_on_screen.get())
    for header in headers:
        grid.add_column(header, overflow="fold")
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(_plain(cell)) for cell in row))
    _console().print(grid)


def print_json(result: object) -> None:
    """Prints dataclasses, paths and plain containers."""
    _console().out(json.dumps(to_jsonable_python(result, inf_nan_mode="null"), indent=2))
