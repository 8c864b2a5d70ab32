"""Checks the cut that a user named, and completes it."""

from collections.abc import Sequence

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.nodes import output_names
from pipeline.graph.view import View
from pipeline.stages.cut.split import border


def complete(view: View, names: Sequence[str]) -> list[str]:
    """The names in their order, and then whatever else the outputs need from the head."""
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
