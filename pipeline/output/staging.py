"""Builds a file or folder beside its place and swaps it in, so that the place is never half written."""

import fcntl
import os
import shutil
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pipeline.errors import Refused, quoted


@contextmanager
def workspace(place: Path) -> Iterator[Path]:
    """An empty hidden folder beside `place`, which one process at a time can hold. It is gone afterwards."""
    space = place.with_name(f".{place.name}.prep-work")
    space.mkdir(parents=True, exist_ok=True)
    busy = Refused(f"{quoted(place)}: another prep is writing it; wait for that one, or choose another place")
    handle = os.open(space, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder may have just removed it.
            ours = os.path.samestat(os.fstat(handle), space.stat())
        except (BlockingIOError, FileNotFoundError):
            ours = False
        if not ours:
            raise busy
        try:
            for leftover in space.iterdir():  # of a process that was killed
                remove(leftover)
            (space / "new").mkdir()
            yield space / "new"
        finally:
            with suppress(OSError):
                remove(space)
    finally:
        os.close(handle)


def swap_in(built: Path, place: Path, *, keep_old: bool = False) -> Path | None:
    """Moves a workspace to `place`. With `keep_old`, gives the numbered name that the old folder now has."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        if not place.exists():
            built.rename(place)
            return None
        # The old folder goes to a visible name first, so that even a kill between the renames loses nothing.
        old = place.rename(numbered(place))
        try:
            built.rename(place)
        except BaseException:
            old.rename(place)
            raise
        if keep_old:
            return old
        old.chmod(0o700)  # a read-only folder cannot be moved to another parent
        old.rename(built.with_name("old"))
        return None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def remove(folder: Path) -> None:
    """Also where a folder inside it is read-only."""
    if not folder.is_symlink():
        folder.chmod(0o700)
        for inner in filter(Path.is_dir, folder.iterdir()):
            if not inner.is_symlink():
                remove(inner)
    shutil.rmtree(folder)


def numbered(place: Path) -> Path:
    number = 1
    while os.path.lexists(free := place.with_name(f"{place.name}.{number}")):
        number += 1
    return free


def write_new_file(path: Path, data: bytes) -> None:
    """Writes the file whole or not at all. One that is there already stays, unless it holds the same."""
    if path.exists() and not (path.is_file() and path.read_bytes() == data):
        raise Refused(f"{quoted(path)} exists already; remove it, or choose another name")
    write_file(path, data)


def write_file(path: Path, data: bytes) -> None:
    """Writes the file whole or not at all, in the place of any that is there."""
    with workspace(path) as folder:
        (folder / path.name).write_bytes(data)
        (folder / path.name).replace(path)
