"""Ends the model where 8 bits still serve, and hands the rest to the host as a second model, the tail."""

from collections.abc import Sequence
from typing import Literal

import onnx

from pipeline.errors import Refused, listed, nearest, quoted
from pipeline.graph.nodes import label, output_names
from pipeline.graph.runtime import Tensors
from pipeline.graph.view import View
from pipeline.stages.cut import auto, roles
from pipeline.stages.cut.ranges import range_warnings
from pipeline.stages.cut.split import border, split
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Same


def run(state: State) -> Step:
    if not (cut := state.config.outputs.cut):
        return Step()
    outcome = apply(state.model, cut, state.sampling.typical(state.model))
    return Step(outcome, {"tail": outcome.claim.tail if isinstance(outcome.claim, Same) else None})


def warn_of_ranges(state: State) -> Step:
    """Of each output that still joins unlike ranges, where the config cares about the outputs."""
    outputs = state.config.outputs
    if not (outputs.cut or outputs.task or state.config.target):
        return Step()
    return Step(warnings=tuple(range_warnings(state.model, state.sampling.typical(state.model))))


def apply(
    model: onnx.ModelProto, cut: Literal["auto", "fast"] | Sequence[str], samples: Sequence[Tensors]
) -> Outcome:
    view = View(model)
    warnings = []
    if isinstance(cut, str):
        choice = auto.choose(view, samples, fast=cut == "fast")
        if not choice.removed:
            return Outcome(
                model, notes=("nothing to cut: no NMS, decode arithmetic or join of unlike ranges",)
            )
        tensors, notes, moved = choice.tensors, choice.notes, listed(choice.removed)
    else:
        tensors, notes, moved = _completed(view, cut), [], "the rest"
        if tensors == view.outputs:
            return Outcome(model, notes=("nothing to cut: the model already ends there",))
        if added := [name for name in tensors if name not in cut and name not in view.outputs]:
            warnings.append(
                f"outputs.cut: the tail also needs {listed(list(map(quoted, added)))}, so the model ends "
                "there too; to choose for yourself, name a tensor on every path to the outputs"
            )

    head, tail = split(view, tensors, samples[0])
    count = len(head.graph.output)
    summary = f"{count} output{'s' * (count > 1)}; moved to tail.onnx: {moved}"
    claim = Same(tail=tail, says="head and tail give the same outputs")
    return Outcome(head, claim, (summary, *notes), (*warnings, *_slow_tail(tail)))


def _slow_tail(tail: onnx.ModelProto) -> list[str]:
    view = View(tail)
    layers = [node for node in view.nodes if roles.is_layer(view, node)]
    if not layers:
        return []
    return [
        f"outputs.cut: tail.onnx holds {len(layers)} of the network's layers, from {label(layers[0])} on, "
        "and they run on the host's CPU"
    ]


def _completed(view: View, names: Sequence[str]) -> list[str]:
    """A cut that the user named: the names in their order, and then whatever else the outputs need from the head."""
    if not names:
        raise Refused('outputs.cut: the list is empty; name the tensors to cut at, or write "auto"')
    for name in names:
        _require_inner(view, name)
    head = view.upstream(names)
    tail = view.downstream(node for name in names for node in view.consumers(name)) - head
    crossing = border(view, tail)
    for name in view.inputs:
        if name in crossing and name not in view.outputs and len(view.shapes.get(name, ())) == 4:
            raise Refused(
                f"outputs.cut: what follows the cut also reads the input {quoted(name)}, "
                'so these tensors do not part the model; name later ones, or write "auto"'
            )
    return list(dict.fromkeys([*names, *crossing]))


def _require_inner(view: View, name: str) -> None:
    if name in view.inputs:
        raise Refused(f"outputs.cut: {quoted(name)} is an input; name a tensor that a node writes")
    if name in view.live:
        return
    if name in view.values:
        raise Refused(
            f"outputs.cut: {quoted(name)} is a constant or a shape; name a tensor that depends on the picture"
        )
    for node in view.nodes:
        if node.name == name:
            written = " and ".join(map(quoted, output_names(node)))
            raise Refused(f"outputs.cut: {quoted(name)} is a node, not a tensor; it writes {written}")
    valid = [tensor for node in view.nodes for tensor in output_names(node) if tensor in view.live]
    raise Refused(f"outputs.cut: no tensor {quoted(name)}; {nearest(name, valid[::-1])}")
