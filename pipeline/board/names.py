"""Finds an ONNX name in the names that Acuity and users make from it."""

import re
from collections import Counter
from collections.abc import Sequence

import onnx
import onnx_ir as ir

from pipeline.graph.nodes import output_names
from pipeline.graph.view import View
from pipeline.targets.layer_names import as_imported

Spellings = Sequence[tuple[str, ...]]  # what `layer_names` gives


def plain(name: str) -> str:
    """Tools put "_" for whatever a file name or an identifier cannot hold."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def layer_names(model: onnx.ModelProto) -> list[tuple[str, ...]]:
    """For each output, the names that a toolkit may give its layer: `plain`, and without the last `_<uid>`.

    - Khadas's importer and acuitylite 6.6 write `attach_<Op>_<node name>/out<k>`, for the node's output k.
      They drop any "@", and call a node that has no name after its first output.
    - Later ones write `attach_<the node's first output>/out<k>`.

    A spelling that two outputs share tells nothing, and is left out.
    """
    view = View(model)
    spellings = [_spellings(output, view.producer(output)) for output in view.outputs]
    uses = Counter(name for names in spellings for name in names)
    return [tuple(name for name in names if uses[name] == 1) for names in spellings]


def _spellings(output: str, node: ir.Node | None) -> tuple[str, ...]:
    if node is None:
        return ()
    first, port = output_names(node)[0], output_names(node).index(output)
    stems = f"{node.op_type}_{node.name or first}".replace("@", ""), as_imported(first)
    return tuple(dict.fromkeys(plain(f"attach_{stem}/out{port}") for stem in stems))


def layer_output(layer: str, spellings: Spellings) -> int | None:
    """The output that a layer's name stands for, with its `_<uid>` or without."""
    name = plain(re.sub(r"_\d+$", "", layer))
    return next((place for place, names in enumerate(spellings) if name in names), None)


def attached_output(name: str, outputs: Sequence[str]) -> int | None:
    """The output that `attach_<tensor>/out0` or `attach_<Op>_<tensor>/out0` within `name` stands for."""
    found = re.search(r"attach_(.+?)_out(\d+)(?:_|$)", plain(name))
    if not found or found[2] != "0":  # a node's later outputs bear the name of its first
        return None
    for stem in (found[1], found[1].partition("_")[2]):
        places = [place for place, output in enumerate(outputs) if plain(output) == stem]
        if places:
            return places[0] if len(places) == 1 else None
    return None
