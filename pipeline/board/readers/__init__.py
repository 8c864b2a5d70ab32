"""Reads what the board and the vendor's tools write. `read` tells the kind of file from its contents."""

from pathlib import Path
from typing import BinaryIO

from pipeline import limits
from pipeline.board.readers import acuity, log, nb
from pipeline.board.readers.listing import ImportedLayer, ListedTensor, Listing, UnknownFormat, Unreadable
from pipeline.errors import Refused, quoted

__all__ = ["ImportedLayer", "ListedTensor", "Listing", "UnknownFormat", "read", "read_log", "read_stream"]

_SHORTEN = "keep the part that lists the tensors or the times"


def read(path: Path) -> Listing:
    """A board log, `.nb`, `nbg_meta.json`, Acuity JSON, `.quantize` or `inputmeta.yml`."""
    suffix = path.suffix.lower()
    limits.require_within(quoted(path), path.stat().st_size, _limit(suffix), "bytes", _SHORTEN)
    with path.open("rb") as file:
        return read_stream(file, quoted(path), suffix)


def read_stream(file: BinaryIO, label: str, suffix: str = "") -> Listing:
    """The same for an open file or a pipe, which messages call `label`."""
    try:
        return _parse(_contents(file, label, suffix), suffix)
    except UnknownFormat as error:
        raise UnknownFormat(f"{label}: {error}", error.listing) from None
    except Unreadable as error:
        raise Refused(f"{label}: {error}") from None


def read_log(file: BinaryIO, label: str) -> str:
    return _text(_contents(file, label, ""))


def _contents(file: BinaryIO, label: str, suffix: str) -> bytes:
    data = bytearray()
    while block := file.read(1 << 20):
        data += block
        limits.require_within(label, len(data), _limit(suffix), "bytes", _SHORTEN)
    return bytes(data)


def _text(data: bytes) -> str:
    return data.decode("utf-8-sig", errors="replace")  # a serial console has stray bytes


def _limit(suffix: str) -> int:
    return limits.MODEL_BYTES if suffix == ".nb" else limits.TEXT_BYTES


def _parse(data: bytes, suffix: str) -> Listing:
    if data.startswith(nb.MAGIC) or suffix == ".nb":
        return nb.parse(data)
    text = _text(data)
    if suffix == ".json" or acuity.JSON_START.match(text):
        return acuity.parse_json(text)
    if suffix in (".quantize", ".yml", ".yaml") or acuity.YAML_KEY.search(text):
        return acuity.parse_yaml(text)
    return log.parse(text)
