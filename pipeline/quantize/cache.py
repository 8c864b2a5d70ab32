"""Keeps the results of tuning between runs, under a hash of everything that they depend on.

An entry is a ZIP archive of a model, pixels and JSON. Its checksums show damage, and it holds no pickle.
"""

import hashlib
import json
import os
import platform
import tempfile
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import scipy
from google.protobuf.message import DecodeError

import pipeline
from pipeline.quantize.observe import Ranges
from pipeline.quantize.variant import Variant

MOST_BYTES = 2**30  # Beyond these, the entries that were used longest ago are deleted.

_ENTRIES = "[0-9a-f]" * 64 + ".tuning*"  # also those that a killed run left half written


def place() -> Path | None:
    """Returns the cache's folder, or None if it is switched off."""
    if asked := os.environ.get("PREP_CACHE"):
        return None if asked == "off" else Path(asked)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vim3-prep")


def key_of(parts: Iterable[bytes]) -> str:
    """Hashes the parts together with prep's own code and its libraries' versions."""
    versions = [library.__version__ for library in (pipeline, np, scipy, cv2, onnx, onnxruntime)]
    total = hashlib.sha256(repr((versions, platform.machine())).encode())
    package = Path(pipeline.__file__).parent
    code = (file.read_bytes() for file in sorted(package.rglob("*")) if file.suffix in (".py", ".json"))
    for group in (code, parts):
        for part in group:
            total.update(hashlib.sha256(part).digest())
    return total.hexdigest()


def load(folder: Path, key: str) -> Variant | None:
    """Returns None for an entry that is missing, damaged, or was stored under another key."""
    file = folder / f"{key}.tuning"
    try:
        with zipfile.ZipFile(file) as archive:
            facts = json.loads(archive.read("facts.json"))
            if facts["key"] != key:
                return None
            tensors, weights = ({name: tuple(ends) for name, ends in one.items()} for one in facts["ranges"])
            variant = Variant(
                onnx.load_from_string(archive.read("model.onnx")),
                Ranges(facts["quantization"], tensors, weights),
                tuple(
                    np.frombuffer(archive.read(f"frame{at}"), np.uint8).reshape(shape)
                    for at, shape in enumerate(facts["frames"])
                ),
                tuple(facts["notes"]),
                facts["is_approximate"],
            )
    except (
        OSError,
        EOFError,
        RuntimeError,
        ValueError,
        LookupError,
        TypeError,
        zipfile.BadZipFile,
        DecodeError,
    ):
        return None
    with suppress(OSError):
        os.utime(file)
    return variant


def store(folder: Path, key: str, variant: Variant) -> None:
    """A cache that cannot be written is no fault. Only its owner may read it, since it holds models and pictures."""
    facts = {
        "key": key,
        "quantization": variant.ranges.quantization,
        "ranges": [variant.ranges.tensors, variant.ranges.weights],
        "frames": [frame.shape for frame in variant.frames],
        "notes": variant.notes,
        "is_approximate": variant.is_approximate,
    }
    with suppress(OSError):
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with (
            tempfile.NamedTemporaryFile(dir=folder, prefix=f"{key}.tuning", delete=False) as draft,
            zipfile.ZipFile(draft, "w") as archive,
        ):
            archive.writestr("facts.json", json.dumps(facts))
            archive.writestr("model.onnx", variant.model.SerializeToString())
            for at, frame in enumerate(variant.frames):
                archive.writestr(f"frame{at}", frame.tobytes())
        os.replace(draft.name, folder / f"{key}.tuning")
    with suppress(OSError):
        _trim(folder)


def _trim(folder: Path) -> None:
    held = 0
    for file in sorted(folder.glob(_ENTRIES), key=lambda file: -file.stat().st_mtime):
        if (held := held + file.stat().st_size) > MOST_BYTES:
            file.unlink()
