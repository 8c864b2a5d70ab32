"""Collects what `prep try` and `prep eval` must say about single pictures: limits that were reached, and dim files."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from pipeline.errors import and_more, quoted
from pipeline.pictures.files import depth_doubts
from pipeline.portable.boxes import Cap, Detections, most_candidates


@dataclass(frozen=True)
class Doubts:
    """Holds the reasons to doubt the results for one picture or frame."""

    file: Path
    caps: frozenset[Cap]
    has_unknown_depth: bool = False


def caps_in(results: Iterable[object]) -> frozenset[Cap]:
    """Returns the limits that any model's result reached."""
    return frozenset(result.cap for result in results if isinstance(result, Detections) and result.cap)


def warnings_for(pictures: Iterable[Doubts], key: str, most_results: int | None) -> Iterator[str]:
    """Yields one warning for each kind of doubt. `key` is the argument that named the pictures."""
    pictures = list(pictures)
    yield from depth_doubts(key, [one.file for one in pictures if one.has_unknown_depth])
    if most_results is None:
        return
    way_out = f"raise --max-results above {most_results}, or raise --score"
    findings: dict[Cap, str] = {
        "results": f"more than {most_results} objects were found, and only the best {most_results} were kept; "
        f"{way_out}",
        "candidates": f"only the best {most_candidates(most_results)} candidates were looked at, so objects may "
        f"be missing. That limit rises with --max-results; {way_out}",
        "rows": "every row that the model gives holds an object, so its own TopK or NMS may have dropped others. "
        "--max-results cannot lift that limit; export the model with a higher one, such as Ultralytics' max_det",
    }
    for cap, finding in findings.items():
        if files := list(dict.fromkeys(quoted(one.file) for one in pictures if cap in one.caps)):
            yield f"{and_more(files)}: {finding}"
