"""Keeps slow results between runs, each under a hash of everything that it depends on.

An entry is a ZIP archive of JSON, arrays and ONNX models. Its checksums show damage, and it holds no pickle.
"""

import hashlib
import io
import json
import os
import platform
import tempfile
import zipfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from pydantic import ConfigDict, TypeAdapter

import pipeline
from pipeline.progress import announce

Result = TypeVar("Result")

MOST_BYTES = 2**30  # Beyond these, the entries that were used longest ago are deleted.

_ENTRIES = "[0-9a-f]" * 64 + ".tuning*"  # also those that a killed run left half written
_DAMAGE = (
    OSError,
    EOFError,
    RuntimeError,
    ValueError,
    LookupError,
    TypeError,
    zipfile.BadZipFile,
    DecodeError,
)
_MEMBER = "\0member"  # the key of a JSON object that stands for an array or a model


@dataclass(frozen=True)
class Cache:
    """`key` is the hash of what all of its results depend on. With no folder, it computes everything anew."""

    folder: Path | None = None
    key: str = ""

    def of(self, parts: Iterable[object]) -> "Cache":
        """Returns the cache for results that depend on these parts too.

        A path stands for its file's contents. Any other part than bytes, an array or a model stands for its `repr`.
        """
        total = hashlib.sha256(self.key.encode())
        for part in parts if self.folder else ():
            total.update(hashlib.sha256(_as_file(part)[1]).digest())
        return replace(self, key=total.hexdigest())

    def get(
        self, kind: type[Result], compute: Callable[[], Result], *parts: object, says: str = ""
    ) -> Result:
        """Returns the stored result for these further parts and announces `says`, or else computes and stores it."""
        if not self.folder:
            return compute()
        file = self.folder / f"{self.of([kind, *parts]).key}.tuning"
        adapter: TypeAdapter = TypeAdapter(list[kind], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
        with suppress(*_DAMAGE):
            (result,) = adapter.validate_python(_load(file))
            if says:
                announce(says)
            return result
        result = compute()
        with suppress(OSError):  # A cache that cannot be written is no fault.
            _store(file, adapter.dump_python([result], warnings=False))
            _trim(self.folder)
        return result


NO_CACHE = Cache()


def open_cache() -> Cache:
    """Returns the user's cache. Its results depend on prep's own code and on its libraries' versions."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vim3-prep")
    if (asked := os.environ.get("PREP_CACHE")) == "off":
        return NO_CACHE
    import scipy  # A run that needs no cache has no time to load it.

    versions = [library.__version__ for library in (pipeline, np, scipy, cv2, onnx, onnxruntime)]
    return Cache(Path(asked or usual)).of([versions, platform.machine(), _code_digests()])


@cache
def _code_digests() -> tuple[str, ...]:
    files = sorted(Path(pipeline.__file__).parent.rglob("*"))
    return tuple(
        hashlib.sha256(file.read_bytes()).hexdigest() for file in files if file.suffix in (".py", ".json")
    )


def _as_file(value: object) -> tuple[str, bytes]:
    """Returns a suffix and the contents."""
    if isinstance(value, bytes | Path):
        return ".bin", value.read_bytes() if isinstance(value, Path) else value
    if isinstance(value, onnx.ModelProto):
        return ".onnx", value.SerializeToString()
    if isinstance(value, np.ndarray):
        np.save(contents := io.BytesIO(), value, allow_pickle=False)
        return ".npy", contents.getvalue()
    return ".txt", repr(value).encode()


def _load(file: Path) -> Any:
    """Raises one of `_DAMAGE` for an entry that is missing, damaged, or was stored under another name."""
    with zipfile.ZipFile(file) as archive:

        def restored(fields: dict[str, Any]) -> Any:
            if not (name := fields.get(_MEMBER)):
                return fields
            data = archive.read(name)
            return onnx.load_from_string(data) if name.endswith(".onnx") else np.load(io.BytesIO(data))

        value = json.loads(archive.read(f"{file.stem}.json"), object_hook=restored)
    with suppress(OSError):
        os.utime(file)
    return value


def _store(file: Path, value: Any) -> None:
    """Only its owner may read an entry, since it may hold models and pictures."""
    file.parent.mkdir(0o700, parents=True, exist_ok=True)
    with (
        tempfile.NamedTemporaryFile(dir=file.parent, prefix=file.name, delete=False) as draft,
        zipfile.ZipFile(draft, "w") as archive,
    ):

        def stored(part: object) -> object:
            if isinstance(part, np.generic):
                return part.item()
            suffix, data = _as_file(part)
            archive.writestr(name := f"{len(archive.filelist)}{suffix}", data)
            return {_MEMBER: name}

        archive.writestr(f"{file.stem}.json", json.dumps(value, default=stored))
    os.replace(draft.name, file)


def _trim(folder: Path) -> None:
    held = 0
    for file in sorted(folder.glob(_ENTRIES), key=lambda file: -file.stat().st_mtime):
        if (held := held + max(file.stat().st_size, 4096)) > MOST_BYTES:  # A small file takes a block.
            file.unlink()
