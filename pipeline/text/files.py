"""Reads a text file that a person saved."""

from pathlib import Path

from pipeline import limits
from pipeline.errors import Refused, quoted


def read_text(path: Path, what: str) -> str:
    """`what` is the key or the kind of file, for messages."""
    where = f"{what} {quoted(path)}"
    if path.is_dir() or not path.exists():
        raise Refused(f"{where}: no such file; check the path")
    limits.require_within(
        where, path.stat().st_size, limits.TEXT_BYTES, "bytes", "check that it is the right file"
    )
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise Refused(
            f"{where} is not UTF-8 text; check that it is the right file, and save it as UTF-8"
        ) from None
