"""Progress on standard error: a bar on a terminal, plain text anywhere else."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeVar

from rich.console import Console

_Item = TypeVar("_Item")

SCREEN_WIDTH = 120


class PipeConsole(Console):
    """A reader that leaves early, as `head` does, changes neither the work nor the exit status."""

    def on_broken_pipe(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


_console = PipeConsole(stderr=True, markup=False, highlight=False)


@dataclass
class _Paragraph:
    """Names each kind of work once, as it begins, and fills its lines."""

    said: set[str] = field(default_factory=set)
    column: int = 0

    def add(self, description: str) -> None:
        if description in self.said:
            return
        self.said.add(description)
        text = f"{description}..."
        if self.column and self.column + 1 + len(text) > SCREEN_WIDTH:
            self.end()
        text = f" {text}" if self.column else text
        _console.print(text, end="", soft_wrap=True)
        self.column += len(text)

    def end(self) -> None:
        if self.column:
            _console.print()
        self.column = 0


_paragraph: ContextVar[_Paragraph | None] = ContextVar("paragraph", default=None)
_is_silent = ContextVar("is_silent", default=False)


@contextmanager
def brief() -> Iterator[None]:
    """Within this block, progress that goes to a pipe takes a few lines in all, and not one for each step."""
    token = _paragraph.set(paragraph := _Paragraph())
    try:
        yield
    finally:
        _paragraph.reset(token)
        paragraph.end()


@contextmanager
def silent() -> Iterator[None]:
    """Within this block, no progress is shown."""
    token = _is_silent.set(True)
    try:
        yield
    finally:
        _is_silent.reset(token)


def announce(description: str, total: int = 0) -> None:
    if _is_silent.get():
        return
    if (paragraph := _paragraph.get()) and not _console.is_terminal:
        paragraph.add(description)
    else:
        _console.print(f"{description} ({total})" if total else description, soft_wrap=True)


def _bar(*, counted: bool) -> Any:
    from rich import progress  # Only a terminal needs it.

    count = [progress.MofNCompleteColumn()] if counted else []
    left = [progress.TimeRemainingColumn(), progress.TextColumn("left")] if counted else []
    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        *count,
        progress.TimeElapsedColumn(),
        *left,
        console=_console,
        transient=True,
        redirect_stdout=False,
    )


def track(items: Iterable[_Item], description: str, total: int = 0) -> Iterator[_Item]:
    """Yields the items while a bar counts them. `total` is for items that have no length; 0 is unknown."""
    total = len(items) if isinstance(items, Sized) else total
    if _is_silent.get() or not _console.is_terminal:
        announce(description, total)
        yield from items
        return
    with _bar(counted=True) as bar:
        yield from bar.track(items, total or None, description=description)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Shows the time that work of unknown length has taken."""
    if _is_silent.get() or not _console.is_terminal:
        announce(description)
        yield
        return
    with _bar(counted=False) as bar:
        bar.add_task(description, total=None)
        yield
