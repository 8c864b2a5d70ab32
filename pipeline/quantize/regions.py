"""Plans which layers to split into groups of channels, and how.

A *region* is a dense Conv and what follows it channel by channel: activations and depthwise Convs. Its
channels never meet, so any set of them can be computed apart, with scales of its own.
"""

import heapq
from dataclasses import dataclass, field

import numpy as np

from pipeline.quantize.layers import ELEMENTWISE, Layer, scalars
from pipeline.quantize.network import Network
from pipeline.quantize.noise import Term, activation_term, total_noise, weight_term
from pipeline.quantize.observe import Extremes
from pipeline.quantize.survey import Survey
from pipeline.targets.boards import Quantization

MORE_LAYERS = 1 / 3  # at most this share of the model's layers is added,
FEW_LAYERS = 24  # or this many to a small model
WORTH = 0.003  # each added layer must take away this share of the error that is left
SLIGHT = 0.005  # this harm is added to what is left, so that a model with little error gets no more layers
GATHER = 3  # a Gather runs on the NPU's slower cores, and counts as this many layers


@dataclass
class Region:
    layers: list[Layer]
    groups: list[np.ndarray]
    terms: list[Term] = field(default_factory=list)
    # The tensors that are read from outside, where a Concat joins the groups. Each has the dense Convs that
    # read it and can take its channels in a new order; or none, and then a Gather restores the old order.
    exits: dict[str, list[Layer]] = field(default_factory=dict)

    def cost(self) -> int:
        """The layers that one more group adds."""
        joins = sum(1 if readers else 1 + GATHER for readers in self.exits.values())
        return len(self.layers) + (joins if len(self.groups) == 1 else 0)


def plan(network: Network, extremes: Extremes, survey: Survey, quantization: Quantization) -> list[Region]:
    """Greedily, by the harm that each added layer takes away."""
    heads = [layer for layer in network.layers if _dense(network, layer) and layer.name in survey.harm]
    regions = [_region(network, head, extremes, survey) for head in heads if head.name in extremes]
    queue: list[tuple[float, int, int, float, list[np.ndarray]]] = []

    def offer(at: int, group: int) -> None:
        gain, *parts = _best_cut(regions[at].terms, regions[at].groups[group])
        heapq.heappush(queue, (-gain / regions[at].cost(), at, group, gain, parts))

    for at in range(len(regions)):
        offer(at, 0)
    left, allowed = total_noise(network, extremes, survey), max(FEW_LAYERS, MORE_LAYERS * len(network.layers))
    left += SLIGHT * 12 * 4.0 ** np.iinfo(quantization).bits  # in the units of a Term
    while queue:
        _, at, group, gain, parts = heapq.heappop(queue)
        if (cost := regions[at].cost()) <= allowed and gain > WORTH * cost * left:
            left, allowed = left - gain, allowed - cost
            regions[at].groups[group] = parts[0]
            regions[at].groups.append(parts[1])
            offer(at, group)
            offer(at, len(regions[at].groups) - 1)
    return [region for region in regions if len(region.groups) > 1]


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


def _region(network: Network, head: Layer, extremes: Extremes, survey: Survey) -> Region:
    channels, inside = network.shapes[head.name][1], {head.name}
    region = Region([head], [np.arange(channels)])
    for layer in region.layers:
        for reader in network.readers[layer.name]:
            follows = inside.issuperset(reader.inputs) and reader.name in extremes
            if follows and reader.name not in inside and _by_channel(network, reader, channels):
                region.layers.append(reader)
                inside.add(reader.name)
    joined = set()  # these take the Concat's range, and gain nothing
    for layer in reversed(region.layers):
        name, readers = layer.name, network.readers[layer.name]
        outside = [reader for reader in readers if reader.name not in inside]
        if outside or name in network.outputs:
            free = name not in network.outputs and all(_dense(network, reader) for reader in outside)
            region.exits[name] = outside if free else []
            joined.add(name)
        elif any(reader.name in joined and network.passes_on(reader) for reader in readers):
            joined.add(name)
        elif not network.passes_on(layer):
            region.terms.append(activation_term(network, name, extremes, survey))
        if network.weight(layer) is not None:
            region.terms.append(weight_term(network, layer, survey))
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
