"""Keeps tensors apart whose names the importer would make equal, on which acuitylite 6.57.1 fails."""

import re
from collections import Counter
from collections.abc import Iterator

import onnx

from pipeline.errors import quoted
from pipeline.graph.ports import rename_tensors, written


def as_imported(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_./-]", "_", name).removeprefix("/")


def keep_apart(graph: onnx.GraphProto) -> dict[str, str]:
    """Numbers, in place, each inner tensor that is like an earlier one. Gives the new names by the old."""
    ports = dict.fromkeys(info.name for info in (*graph.input, *graph.output))
    inner = [weight.name for weight in graph.initializer] + written(graph)
    taken = {as_imported(name) for name in (*ports, *inner)}
    seen = Counter(as_imported(name) for name in ports)
    names = {}
    for name in (name for name in inner if name not in ports):
        seen[key := as_imported(name)] += 1
        if seen[key] > 1:
            while f"{key}_{seen[key]}" in taken:
                seen[key] += 1
            names[name] = f"{name}_{seen[key]}"
            taken.add(as_imported(names[name]))
    rename_tensors(graph, names)
    return names


def confused(graph: onnx.GraphProto) -> Iterator[str]:
    """A warning for each pair that is left, such as two outputs or a name that the user gave."""
    seen: dict[str, str] = {}
    for name in [info.name for info in graph.input] + written(graph):
        if (first := seen.setdefault(as_imported(name), name)) != name:
            yield (
                f"acuitylite 6.57.1 cannot tell the names {quoted(first)} and {quoted(name)} apart, and fails to "
                "import the model (observed); give one another name in [rename], in ASCII letters and digits"
            )
