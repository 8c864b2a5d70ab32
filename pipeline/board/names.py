"""Which of a listing's tensors is which of the model's: by the names that Acuity and users make, or by shape."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import onnx
import onnx_ir as ir
from scipy.optimize import linear_sum_assignment

from pipeline.board.readers import ListedTensor
from pipeline.board.reference import lengths
from pipeline.board.shapes import judge, unlikeness
from pipeline.graph.model_file import read_model
from pipeline.graph.nodes import output_names
from pipeline.graph.view import View
from pipeline.output import paths
from pipeline.output.manifest import Manifest, Port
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
    return _unshared([_spellings(output, view.producer(output)) for output in view.outputs])


def converted_layer_names(folder: Path, manifest: Manifest) -> list[tuple[str, ...]]:
    """Returns `layer_names` for whichever of an output folder's models was converted.

    The routes may convert tuned models, and tuning may merge or split an output's node.
    """
    records = [*([manifest.accuracy.with_ranges] if manifest.accuracy else []), *manifest.routes.values()]
    files = [folder / name for name in dict.fromkeys([paths.MODEL, *(record.model for record in records)])]
    by_model = [layer_names(read_model(file)) for file in files if file.suffix == ".onnx" and file.is_file()]
    return _unshared([tuple(dict.fromkeys(chain(*names))) for names in zip(*by_model, strict=True)])


def _unshared(spellings: Spellings) -> list[tuple[str, ...]]:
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


def pair_by_layer(said: Sequence[ListedTensor], spellings: Spellings) -> dict[int, int]:
    """From the place of a model's output to one in `said`; empty unless each name is another output's."""
    places = {layer_output(tensor.layer or tensor.name, spellings): at for at, tensor in enumerate(said)}
    known = {place: at for place, at in places.items() if place is not None}
    return known if len(known) == len(said) else {}


def pair(
    ports: Sequence[Port], said: Sequence[ListedTensor], count: int | None, spellings: Spellings = ()
) -> dict[int, int]:
    """From a place in `ports` to one in `said`. `count` is how many tensors the file says there are.

    Names decide where the file keeps them. Numbers hold, unless some are missing or another order fits
    exactly: at half the input size, each head of a detector has the shape of the next.
    """
    if by_layer := pair_by_layer(said, spellings):
        return by_layer
    names = [port.name for port in ports]
    by_name = {attached_output(tensor.name, names): at for at, tensor in enumerate(said)}
    if None not in by_name and len(by_name) == len(said):
        return {place: at for place, at in by_name.items() if place is not None}
    if not ports:
        return {}
    costs = [
        [_cost(port, place, tensor, at) for at, tensor in enumerate(said)] for place, port in enumerate(ports)
    ]
    by_shape = {int(place): int(at) for place, at in zip(*linear_sum_assignment(costs), strict=True)}
    by_number = {tensor.index: at for at, tensor in enumerate(said)}
    if (count or len(said)) != len(ports) or not by_number.keys() <= set(range(len(ports))):
        return by_shape
    if all(_matches(ports[place], said[at]) for place, at in by_shape.items()):
        return by_shape
    return {place: at for place, at in by_number.items() if place is not None}


def _matches(port: Port, tensor: ListedTensor) -> bool:
    return judge(lengths(port), port.layout, tensor)[0] == "match"


def _cost(port: Port, place: int, tensor: ListedTensor, at: int) -> float:
    moved = place != (at if tensor.index is None else tensor.index)
    return 0.01 * moved + (0 if _matches(port, tensor) else 10 + unlikeness(lengths(port), tensor))
