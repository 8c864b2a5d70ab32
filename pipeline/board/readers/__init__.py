"""Reads what the board and the vendor's tools write. `read` tells the kind of file from its contents."""

from pathlib import Path

from pipeline import limits
from pipeline.board.readers import acuity, log, nb
from pipeline.board.readers.listing import Layer, Listing, Tensor, Unreadable
from pipeline.errors import Refused, quoted

__all__ = ["Layer", "Listing", "Tensor", "parse", "read"]


def read(path: Path) -> Listing:
    """A board log, `.nb`, `nbg_meta.json`, Acuity JSON, `.quantize` or `inputmeta.yml`."""
    with path.open("rb") as file:
        start = file.read(len(nb.MAGIC))
        limit = limits.MODEL_BYTES if start == nb.MAGIC else limits.TEXT_BYTES
        way_out = "keep the part that lists the tensors"
        limits.require_within(quoted(path), path.stat().st_size, limit, "bytes", way_out)
        data = start + file.read(limit)  # a pipe has no size to ask for
    limits.require_within(quoted(path), len(data), limit, "bytes", way_out)
    return parse(data, quoted(path), path.suffix)


def parse(data: bytes, label: str, suffix: str = "") -> Listing:
    """The same for a file's contents. Messages call it `label`."""
    suffix = suffix.lower()
    try:
        if data.startswith(nb.MAGIC) or suffix == ".nb":
            return nb.parse(data)
        text = data.decode("utf-8-sig", errors="replace")  # a serial console has stray bytes
        if suffix == ".json" or acuity.JSON_START.match(text):
            return acuity.parse_json(text)
        if suffix in (".quantize", ".yml", ".yaml") or acuity.YAML_KEY.search(text):
            return acuity.parse_yaml(text)
        return log.parse(text)
    except Unreadable as error:
        raise Refused(f"{label}: {error}") from None
