"""The lines that the program prints of its answer. print.c prints the same."""

from typing import Any, Iterable, Iterator

import model
import numpy as np


def lines(answer: Any) -> list:
    return list(_PRINTERS[model.DECODE](answer)) or ["nothing found"]


def _quoted(*names: str) -> str:
    return '"' + "".join(model.ESCAPED.get(name, name) for name in names) + '"'


def _name(label: int) -> str:
    return " name " + _quoted(model.NAMES[label]) if 0 <= label < len(model.NAMES) else ""


def _places(places: np.ndarray) -> str:
    return " ".join(f"{place:.1f}" for place in places.ravel())


def _objects(found: list) -> Iterator[str]:
    for one in found:
        yield f"class {one.label} score {one.score:.4f} box {_places(one.box)}{_name(one.label)}"
        if one.corners is not None:
            yield f"  corners {_places(one.corners)}"
        for index, point in enumerate(() if one.keypoints is None else one.keypoints):
            yield f"  keypoint {index} at {_places(point[:2])} score {point[2]:.4f}"
        if one.mask is not None:
            yield f"  mask pixels {np.count_nonzero(one.mask.inside)}"


def _classes(found: tuple) -> Iterable[str]:
    return (f"class {label} score {score:.4f}{_name(label)}" for label, score in zip(*found))


def _labels(labels: np.ndarray) -> Iterable[str]:
    counts = np.bincount(labels[labels >= 0])
    return (f"class {label} pixels {count}{_name(label)}" for label, count in enumerate(counts) if count)


def _text(found: tuple) -> Iterator[str]:
    yield f"text {_quoted(*found[0])} score {found[1]:.4f}"


def _vector(vector: np.ndarray) -> Iterator[str]:
    yield " ".join(["vector", *(f"{value:.6g}" for value in vector.tolist())])


def _values(values: np.ndarray) -> Iterator[str]:
    seen = values[~np.isnan(values)]
    yield f"values min {seen.min():.6g} mean {seen.mean(dtype=np.float64):.6g} max {seen.max():.6g}"


def _ranges(results: list) -> Iterable[str]:
    named = zip(model.RESULTS, results)
    return (f'"{name}" min {values.min():.6g} max {values.max():.6g}' for (name, _), values in named)


_PRINTERS = {
    "boxes": _objects,
    "classes": _classes,
    "labels": _labels,
    "regions": _objects,
    "text": _text,
    "vector": _vector,
    "values": _values,
    "nothing": _ranges,
}  # type: dict
