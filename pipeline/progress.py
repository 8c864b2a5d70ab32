"""Progress on standard error: a bar on a terminal, one line anywhere else."""

import os
from collections.abc import Iterable, Iterator, Sized
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)

_Item = TypeVar("_Item")


class PipeConsole(Console):
    """A reader that leaves early, as `head` does, changes neither the work nor the exit status."""

    def on_broken_pipe(self) -> None:
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


_console = PipeConsole(stderr=True, markup=False, highlight=False)


def _bar(*, counted: bool) -> Progress:
    count = [MofNCompleteColumn()] if counted else []
    left = [TimeRemainingColumn(), TextColumn("left")] if counted else []
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *count,
        TimeElapsedColumn(),
        *left,
        console=_console,
        transient=True,
        redirect_stdout=False,
    )


def track(items: Iterable[_Item], description: str, total: int = 0) -> Iterator[_Item]:
    """Yields the items while a bar counts them. `total` is for items that have no length; 0 is unknown."""
    total = len(items) if isinstance(items, Sized) else total
    if not _console.is_terminal:
        _console.print(f"{description} ({total})" if total else description, soft_wrap=True)
        yield from items
        return
    with _bar(counted=True) as bar:
        yield from bar.track(items, total or None, description=description)


@contextmanager
def working(description: str) -> Iterator[None]:
    """Shows the time that work of unknown length has taken."""
    if not _console.is_terminal:
        _console.print(description, soft_wrap=True)
        yield
        return
    with _bar(counted=False) as bar:
        bar.add_task(description, total=None)
        yield
