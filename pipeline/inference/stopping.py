"""Lets Ctrl-C or SIGTERM end a long job between two pictures, so that the work done so far is kept."""

import signal
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

_Item = TypeVar("_Item")


@dataclass
class Stop:
    is_asked: bool = False
    left_work_undone: bool = False

    def until_asked(self, items: Iterable[_Item]) -> Iterator[_Item]:
        for item in items:
            if self.is_asked:
                self.left_work_undone = True
                return
            yield item


@contextmanager
def on_signal() -> Iterator[Stop]:
    """In this block a signal only asks the job to stop. It may come twice, as `timeout` sends it."""
    stop = Stop()

    def ask(*_: object) -> None:
        stop.is_asked = True

    before = {number: signal.signal(number, ask) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
