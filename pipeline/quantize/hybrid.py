"""Chooses the layers that run in int16 in a model of 8 bits, which the toolkit calls hybrid quantization."""

import bisect
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import onnx

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.nodes import output_names
from pipeline.graph.view import View
from pipeline.output.manifest import Blame, Score
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import MinMax, Ranges, span
from pipeline.quantize.score import enough, squared_error
from pipeline.quantize.tune.clipping import tuned_groups
from pipeline.targets.timing.board import board_cycles_of
from pipeline.targets.timing.plan import steps_of
from pipeline.targets.timing.work import Timing

COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256)  # of the worst layers, to try in int16
HYBRID_PICTURES = 16
HYBRID_ERROR = 0.7  # the share of the squared error that layers in int16 may leave
STEADIER_LOSS = 0.035

KEY = "target.int16_layers"
_PART = re.compile(r"(_groups?\d*(_\d+)?|_ramps)$")  # how the name of a part of a layer ends

Layers = tuple[str, ...]  # by their results, in running order


def worst_sets(network: Network, blamed: Sequence[Blame], timing: Timing) -> list[Layers]:
    """Returns ever larger sets of the layers whose blame is greatest for their time, each with its readers."""
    spent = Counter[str]()
    for step in steps_of(network.model, timing):
        spent[step.result] += round(board_cycles_of([step.work], timing))
    usual = spent.total() / len(network.layers)  # which keeps a layer with next to no time from going first

    def worth(item: Blame) -> float:
        return item.share / (sum(spent[name] for name in _with_readers(network, [item.tensor])) + usual or 1)

    tensors = [item.tensor for item in sorted(blamed, key=worth, reverse=True)]
    counts = [count for count in COUNTS if count < len(tensors)] + [len(tensors)]
    return list(filter(None, dict.fromkeys(_with_readers(network, tensors[:count]) for count in counts)))


def is_restored(score: Score) -> bool:
    """A classifier's best class changes about 1.5 times as often as its probability overlap suggests."""
    return enough(score) if score.steadier is None else enough(score, STEADIER_LOSS)


def fewest_enough(sets: Sequence[Layers], score_of: Callable[[Layers], Score], before: Score) -> Layers:
    """Returns the first of the sets that restores the accuracy, or no layers if none does."""

    def is_enough(layers: Layers) -> bool:
        score = score_of(layers)
        # A few pictures can agree by luck, so the error must have fallen too.
        return is_restored(score) and squared_error(score) < HYBRID_ERROR * squared_error(before)

    return [*sets, ()][bisect.bisect_left(sets, True, key=is_enough)]


def named_layers(model: onnx.ModelProto, network: Network, names: Iterable[str]) -> Layers:
    """Finds the layers that do the work of these nodes or tensors of `model`, from which `network` was made.

    A layer that was split stands for all its parts, and one that was merged for the layer that took it in.
    """
    view, chosen = View(model), set[Layer]()
    nodes = [node for node in view.nodes if view.is_live(node)]
    results = {node.name: output_names(node)[0] for node in nodes if node.name}
    results |= {name: name for node in nodes for name in output_names(node)}
    for name in names:
        known = [results.get(one, one) for one in _wholes(name) if one in results or one in network.producer]
        if not known:
            raise Refused(f"model.onnx has no layer {quoted(name)}; {nearest(name, results)}", key=KEY)
        tensor = known[0]
        while not (parts := _parts_of(network, tensor)) and (readers := view.consumers(tensor)):
            tensor = output_names(readers[0])[0]
        chosen.update(parts)
    return _in_order(network, chosen)


def widened(network: Network, ranges: Ranges, min_max: MinMax, layers: Layers) -> Ranges:
    """Puts the layers in int16. Tensors that no layer of 8 bits touches need not be clipped, so they are not."""
    tensors = dict(ranges.tensors)
    ranges = replace(ranges, tensors=tensors, int16_layers=layers)
    for group in tuned_groups(network) if layers else ():
        if all(name in min_max and ranges.coarsest(network, name) == "int16" for name in group):
            tensors |= dict.fromkeys(group, span(group, min_max))
    return ranges


def _wholes(name: str) -> list[str]:
    """Returns the name, and then the names of the layers of which it may be a part."""
    return [name, *(_wholes(_PART.sub("", name)) if _PART.search(name) else ())]


def _parts_of(network: Network, tensor: str) -> list[Layer]:
    return [layer for name, layer in network.producer.items() if tensor in _wholes(name)]


def _with_readers(network: Network, tensors: list[str]) -> Layers:
    """A tensor stays in 16 bits only if the layers that compute with it do; else a converter rounds it."""
    chosen = {network.producer[name] for name in tensors if name in network.producer}
    wide = set(tensors)
    for layer in network.layers:
        if wide.intersection(layer.inputs):
            chosen.add(layer)
            if network.passes_on(layer):
                wide.update(layer.outputs)
    return _in_order(network, chosen)


def _in_order(network: Network, chosen: set[Layer]) -> Layers:
    """A Relu and the layer in front of it go together, since a converter between them would undo their fusion."""
    fused = [
        {network.producer[name], *network.readers[name]} for name in network.stored if network.clamped(name)
    ]
    chosen = chosen.union(*(pair for pair in fused if pair & chosen))
    return tuple(
        name for layer in network.layers if layer in chosen for name in (*layer.stored_inside, layer.name)
    )
