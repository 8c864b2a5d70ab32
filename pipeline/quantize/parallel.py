"""Chooses pictures, and works on a few at once. NumPy and onnxruntime release the interpreter's lock."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from threadpoolctl import threadpool_limits

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

WORKERS = min(os.cpu_count() or 1, 4)  # each holds one picture's tensors
WORKERS_BYTES = 2_000_000_000  # for all of them together

_workers = ContextVar("workers", default=WORKERS)


@contextmanager
def within_memory(bytes_per_worker: int) -> Iterator[None]:
    """In this block, no more workers run than fit WORKERS_BYTES, and at least one.

    BLAS gets one thread: its idle ones spin, which halves the workers' speed.
    """
    token = _workers.set(min(max(WORKERS_BYTES // max(bytes_per_worker, 1), 1), WORKERS))
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        _workers.reset(token)


def spaced(total: int, most: int) -> list[int]:
    """At most so many of the positions below `total`, spread evenly."""
    count = min(most, total)
    return [step * total // count for step in range(count)]


def each(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """The results in order, so that sums over them are the same on every run."""
    if (workers := _workers.get()) == 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[_Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def shared_out(work: Callable[[int], None], count: int) -> None:
    """For `count` small pieces of work that each write their own result."""

    def share(start: int) -> None:
        for at in range(start, count, WORKERS):
            work(at)

    list(each(share, range(WORKERS)))
