"""Checks the cut that a user named, and completes it."""

from collections.abc import Sequence

from pipeline.errors import Refused, nearest, quoted
from pipeline.stages.cut.wiring import Wiring


def complete(wiring: Wiring, names: Sequence[str]) -> list[str]:
    """The names in their order, and then whatever else the outputs need from the head."""
    if not names:
        raise Refused('outputs.cut: the list is empty; name the tensors to cut at, or write "auto"')
    for name in names:
        _require_inner(wiring, name)
    head = wiring.upstream(wiring.writer[name] for name in names)
    tail = wiring.downstream(at for name in names for at in wiring.readers[name]) - head
    border = wiring.border(tail)
    for name in wiring.inputs:
        if name in border and name not in wiring.outputs and len(wiring.shapes.get(name, ())) == 4:
            raise Refused(
                f"outputs.cut: what follows the cut also reads the input {quoted(name)}, "
                'so these tensors do not part the model; name later ones, or write "auto"'
            )
    return list(dict.fromkeys([*names, *border]))


def _require_inner(wiring: Wiring, name: str) -> None:
    if name in wiring.inputs:
        raise Refused(f"outputs.cut: {quoted(name)} is an input; name a tensor that a node writes")
    if name in wiring.live:
        return
    if name in wiring.writer or name in wiring.weights:
        raise Refused(
            f"outputs.cut: {quoted(name)} is a constant or a shape; name a tensor that depends on the picture"
        )
    for node in wiring.nodes:
        if node.name == name:
            written = " and ".join(map(quoted, node.output))
            raise Refused(f"outputs.cut: {quoted(name)} is a node, not a tensor; it writes {written}")
    valid = [tensor for tensor in wiring.writer if tensor in wiring.live]
    raise Refused(f"outputs.cut: no tensor {quoted(name)}; {nearest(name, valid[::-1])}")
