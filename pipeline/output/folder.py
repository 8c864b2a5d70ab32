"""The rules for replacing an output folder. Nothing that prep did not write is ever lost."""

import hashlib
import json
from collections.abc import Collection, Iterable
from pathlib import Path

from pipeline.errors import Refused, quoted
from pipeline.output import manifest, paths
from pipeline.output.staging import remove, swap_in


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def hashes(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): sha256(path) for path in files}


def changed_files(folder: Path, record: manifest.Manifest, names: Collection[str]) -> list[str]:
    """A warning for each of these files that is no longer as `prep run` wrote it."""
    return [
        f"{name} was changed after `prep run`, so it is not what that run verified"
        for name, digest in record.files.items()
        if name in names and sha256(folder / name) != digest
    ]


def gate_warning(folder: Path, record: manifest.Manifest) -> tuple[str, ...]:
    """Returns a warning if the folder is that of a run whose gate failed."""
    return (
        (f"{quoted(folder)} is from a run that failed its check: {record.failure}",) if record.failure else ()
    )


def failed_place(out: Path) -> Path:
    return out.parent / f"{out.name}.failed"


def require_replaceable(out: Path, inputs: Iterable[Path] = ()) -> None:
    """`out` is a resolved path."""
    way_out = "choose another folder with --out"
    for path in inputs:
        for place in (out, failed_place(out)):
            if any(at.is_relative_to(place) for at in (path.resolve(), path.parent.resolve() / path.name)):
                raise Refused(f"{quoted(place)} holds this run's input {quoted(path)}; {way_out}")
    if out.exists() and not out.is_dir():
        raise Refused(f"{quoted(out)} is a file; {way_out}")
    if out.exists() and any(out.iterdir()):
        try:
            manifest.read_manifest(out)
        except Refused:
            raise Refused(
                f"{quoted(out)} is not empty and has no {paths.MANIFEST} that this prep reads, so it is not "
                f"replaced; {way_out}"
            ) from None


def deliver(built: Path, out: Path, record: str) -> Path | None:
    """Puts a finished folder in place. Gives the name under which the old one was kept, if it was.

    `record` is the JSON file in such a folder whose `files` has the hashes of all that prep wrote there.
    """
    kept = swap_in(built, out, keep_old=not _is_all_ours(out, record))
    if _is_all_ours(failed_place(out), paths.FAILURE):
        remove(failed_place(out))
    return kept


def deliver_evidence(built: Path, out: Path, error: str) -> Path:
    """Puts what a failed run had made beside `out`, and gives its place."""
    place = failed_place(out)
    (built / paths.FAILURE).write_text(json.dumps({"error": error, "files": hashes(built)}, indent=2) + "\n")
    swap_in(built, place, keep_old=not _is_all_ours(place, paths.FAILURE))
    return place


def _is_all_ours(folder: Path, record: str) -> bool:
    """Whether the folder is empty, or holds only its record and what that lists, unchanged."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    try:
        files = dict(json.loads((folder / record).read_bytes())["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return not any(folder.iterdir())
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink():
            return False
        if not path.is_dir() and name != record and (name not in files or sha256(path) != files[name]):
            return False
    return True
