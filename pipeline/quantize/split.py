"""Splits the worst layers into groups of channels, each with scales of its own.

A *region* is a dense Conv and what follows it channel by channel: activations and depthwise Convs. Each group
gets a copy of the region with its own rows of the weights, and a Concat joins them again. That is exact, and
adds layers but no multiply-adds.
"""

import heapq
from dataclasses import dataclass, field

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.graph.edit import Draft
from pipeline.quantize.layers import ELEMENTWISE, Layer, scalars
from pipeline.quantize.network import Network
from pipeline.quantize.noise import Term, activation_term, total_noise, weight_term
from pipeline.quantize.observe import Extremes
from pipeline.quantize.survey import Survey

MORE_LAYERS = 0.25  # at most this share of the model's layers is added
WORTH = 0.004  # each added layer must take away this share of the error that is left
GATHER = 3  # a Gather runs on the NPU's slower cores, and counts as this many layers


@dataclass
class Region:
    layers: list[Layer]
    exits: list[str]  # the tensors that are read from outside it
    terms: list[Term]
    groups: list[np.ndarray] = field(default_factory=list)


def split(
    network: Network, extremes: Extremes, survey: Survey
) -> tuple[onnx.ModelProto, Extremes, list[str]]:
    """The new model, its tensors' extremes, and a note for each region that was split."""
    regions = _plan(network, extremes, survey)
    if not regions:
        return network.model, extremes, []
    draft, extremes = Draft(network.model), dict(extremes)
    nodes = {node.outputs[0].name: node for node in draft.graph}
    constants = dict(network.constants)
    for region in regions:  # first the readers' columns, since a reader may head another region
        for name in region.exits:
            for reader in _outside(network, region, name) if _reorders(network, region, name) else ():
                weight = reader.node.input[1]
                constants[weight] = constants[weight][:, np.concatenate(region.groups)]
                nodes[reader.name].replace_input_with(1, draft.constant(weight, constants[weight]))
    for region in regions:
        _rewrite(draft, network, region, nodes, constants, extremes)
    notes = [f"{quoted(region.layers[0].name)} into {len(region.groups)}" for region in regions]
    return draft.finish(), extremes, notes


def _dense(network: Network, layer: Layer) -> bool:
    return layer.op == "Conv" and network.weight(layer) is not None and layer.attribute("group", 1) == 1


def _by_channel(network: Network, layer: Layer, channels: int) -> bool:
    if layer.op == "Conv":
        weight = network.weight(layer)
        return weight is not None and len(weight) == layer.attribute("group", 1) == channels
    if layer.op == "PRelu":
        slopes = network.constants.get(layer.node.input[1])
        return slopes is not None and (slopes.size == 1 or slopes.shape[-3:] == (channels, 1, 1))
    if layer.op in ELEMENTWISE:
        return None not in scalars(layer.node, network.constants)
    return layer.op in ("MaxPool", "AveragePool") and len(layer.outputs) == 1


def _outside(network: Network, region: Region, name: str) -> list[Layer]:
    return [reader for reader in network.readers[name] if reader not in region.layers]


def _reorders(network: Network, region: Region, name: str) -> bool:
    """Whether the tensor's readers can take its channels in a new order. If not, a Gather restores the old."""
    return name not in network.outputs and all(
        _dense(network, layer) for layer in _outside(network, region, name)
    )


def _region(network: Network, head: Layer, extremes: Extremes, survey: Survey) -> Region:
    region, channels = Region([head], [], []), network.shapes[head.name][1]
    inside = {head.name}
    for layer in region.layers:
        for reader in network.readers[layer.name]:
            follows = inside.issuperset(reader.inputs) and reader.name in extremes
            if follows and reader.name not in inside and _by_channel(network, reader, channels):
                region.layers.append(reader)
                inside.add(reader.name)
    joined = set()  # these take the Concat's range, and gain nothing
    for layer in reversed(region.layers):
        if layer.name in network.outputs or _outside(network, region, layer.name):
            region.exits.append(layer.name)
        if layer.name in region.exits or any(
            reader.name in joined and network.passes_on(reader) for reader in network.readers[layer.name]
        ):
            joined.add(layer.name)
        elif not network.passes_on(layer):
            region.terms.append(activation_term(network, layer.name, extremes, survey))
        if network.weight(layer) is not None:
            region.terms.append(weight_term(network, layer, survey))
    region.groups = [np.arange(channels)]
    return region


def _best_cut(terms: list[Term], channels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """The harm that the best division in two takes away, and the two parts."""
    rows = np.array([(term.low[channels], term.high[channels], term.harm[channels]) for term in terms])

    def running(ordered: np.ndarray) -> np.ndarray:
        widths = np.maximum.accumulate(ordered[:, 1], axis=1) - np.minimum.accumulate(ordered[:, 0], axis=1)
        return (widths**2 * np.cumsum(ordered[:, 2], axis=1)).sum(axis=0)

    widths = rows[:, 1] - rows[:, 0]
    shares = widths**2 / (widths.max(axis=1, keepdims=True) ** 2 + 1e-30)
    stakes = widths.max(axis=1) ** 2 * rows[:, 2].sum(axis=1)
    needs = (stakes / (rows[:, 2].sum(axis=1) + 1e-30)) @ rows[:, 2] + 1e-30
    best = (0.0, channels, channels)
    for key in (*widths, stakes @ shares, stakes @ shares / needs):
        order = np.argsort(key, kind="stable")
        first, rest = running(rows[..., order]), running(rows[..., order[::-1]])[::-1]
        gains = (first[-1] - first[:-1] - rest[1:])[1:-1]  # two channels at least: one is no depthwise Conv
        if len(gains) and gains.max() > best[0]:
            cut = int(gains.argmax()) + 2
            best = (float(gains.max()), np.sort(channels[order[:cut]]), np.sort(channels[order[cut:]]))
    return best


def _plan(network: Network, extremes: Extremes, survey: Survey) -> list[Region]:
    """Greedily, by the harm that each added layer takes away."""
    heads = [layer for layer in network.layers if _dense(network, layer) and layer.name in survey.harm]
    regions = [_region(network, head, extremes, survey) for head in heads]
    queue: list[tuple[float, int, int, float, int, list[np.ndarray]]] = []

    def offer(at: int, group: int) -> None:
        region = regions[at]
        gain, *parts = _best_cut(region.terms, region.groups[group])
        cost = len(region.layers)
        if len(region.groups) == 1:
            cost += sum(1 if _reorders(network, region, name) else 1 + GATHER for name in region.exits)
        heapq.heappush(queue, (-gain / cost, at, group, gain, cost, parts))

    for at in range(len(regions)):
        offer(at, 0)
    left, allowed = total_noise(network, extremes, survey), max(24, MORE_LAYERS * len(network.layers))
    while queue:
        _, at, group, gain, cost, parts = heapq.heappop(queue)
        if cost <= allowed and gain > WORTH * cost * left:
            left, allowed = left - gain, allowed - cost
            regions[at].groups[group] = parts[0]
            regions[at].groups.append(parts[1])
            offer(at, group)
            offer(at, len(regions[at].groups) - 1)
    return [region for region in regions if len(region.groups) > 1]


def _rewrite(
    draft: Draft,
    network: Network,
    region: Region,
    nodes: dict[str | None, ir.Node],
    constants: dict[str, np.ndarray],
    extremes: Extremes,
) -> None:
    branches = []
    for number, channels in enumerate(region.groups):
        made: dict[str, ir.Value] = {}
        for layer in region.layers:
            for proto in layer.nodes:
                node, stem = nodes[proto.output[0]], f"{proto.output[0]}_group{number}"
                inputs = [
                    made.get(name, value) for name, value in zip(proto.input, node.inputs, strict=False)
                ]
                for at, name in enumerate(proto.input):
                    if name in constants and constants[name].size > 1:
                        axis = 0 if layer.op == "Conv" else -3
                        inputs[at] = draft.constant(f"{stem}_constant", constants[name].take(channels, axis))
                attributes = {key: attribute.value for key, attribute in node.attributes.items()}
                if layer.op == "Conv" and layer is not region.layers[0]:
                    attributes["group"] = len(channels)
                made[proto.output[0]] = draft.op(proto.op_type, inputs, stem, **attributes)
            extremes[str(made[layer.name].name)] = extremes[layer.name][:, channels]
        branches.append(made)
    order = np.concatenate(region.groups)
    for name in region.exits:
        joined = draft.op("Concat", [made[name] for made in branches], f"{name}_groups", axis=1)
        extremes[str(joined.name)] = extremes[name][:, order]
        if _reorders(network, region, name):
            extremes[name] = extremes[name][:, order]
        else:
            joined = draft.op(
                "Gather", [joined, draft.constant(f"{name}_order", np.argsort(order))], name, axis=1
            )
        draft.replace(nodes[name].outputs[0], joined)
