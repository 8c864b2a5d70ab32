"""Which of a listing's tensors is which of the model's."""

from collections.abc import Sequence

from scipy.optimize import linear_sum_assignment

from pipeline.board.names import Spellings, attached_output, layer_output
from pipeline.board.readers import ListedTensor
from pipeline.board.reference import lengths
from pipeline.board.shapes import judge, unlikeness
from pipeline.output.manifest import Port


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
