"""Renames tensors and the graph, all at once, so that two names can swap."""

from collections.abc import Mapping
from dataclasses import replace

import onnx

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.ports import ImageInput, graphs, rename_tensors, written
from pipeline.graph.runtime import Tensors
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Same


def run(state: State) -> Step:
    names, image, tail = state.config.rename, state.image, state.tail
    if not (names or state.config.model.name):
        return Step()
    outcome = apply(state.model, names, state.config.model.name, tail)
    image = image and ImageInput(names.get(image.name, image.name), image.layout)
    before = state.before_nms
    before = before and replace(before, tensors=tuple(names.get(name, name) for name in before.tensors))
    return Step(outcome, {"image": image, "tail": tail and renamed(tail, names), "before_nms": before})


def apply(
    model: onnx.ModelProto, names: Mapping[str, str], graph_name: str | None, tail: onnx.ModelProto | None
) -> Outcome:
    """A name may be one that a cut has moved into `tail`; pass the tail through `renamed` too."""
    _require_valid(names, _tensors(model) | (_tensors(tail) if tail else {}))
    new = renamed(model, names)
    notes = [f"{quoted(old)} -> {quoted(name)}" for old, name in names.items()]
    if graph_name:
        new.graph.name = graph_name
        notes.append(f"graph -> {quoted(graph_name)}")

    def feed(inputs: Tensors) -> Tensors:
        return {info.name: inputs[names.get(info.name, info.name)] for info in model.graph.input}

    summary = [] if len(notes) == 1 else [f"{len(notes)} names"]
    return Outcome(new, Same(feed), (*summary, *notes))


def renamed(model: onnx.ModelProto, names: Mapping[str, str]) -> onnx.ModelProto:
    new = onnx.ModelProto()
    new.CopyFrom(model)
    nodes = [node for graph in graphs(new.graph) for node in graph.node]
    # A node that is named after its output stays so, unless another node has that name for good.
    following = {node.name for node in nodes if node.name in names and node.name in node.output}
    staying = {node.name for node in nodes} - following
    if staying.intersection(names[name] for name in following):
        following = set()
    for node in nodes:
        node.name = names[node.name] if node.name in following else node.name
    rename_tensors(new.graph, names)
    return new


def _tensors(model: onnx.ModelProto) -> dict[str, None]:
    """Every tensor's name, inputs and outputs first."""
    names: list[str] = []
    for graph in graphs(model.graph):
        names += [item.name for item in (*graph.input, *graph.output, *graph.initializer)] + written(graph)
    return dict.fromkeys(names)


def _require_valid(names: Mapping[str, str], tensors: Mapping[str, None]) -> None:
    holders = {name: name for name in tensors if name not in names}
    for old, new in names.items():
        if old not in tensors:
            raise Refused(f"rename: no tensor {quoted(old)}; {nearest(old, tensors)}")
        if holders.setdefault(new, old) != old:
            raise Refused(
                f"rename: {quoted(old)} and {quoted(holders[new])} would both be called {quoted(new)}; "
                "choose another name, or rename that one too"
            )
