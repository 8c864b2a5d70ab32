"""Splits the worst layers into groups of channels, each with scales of its own.

A *region* is a dense Conv and what follows it channel by channel: activations and depthwise Convs. Its
channels never meet, so any set of them can be computed apart. Each group gets a copy of its region, with its
own rows of the weights, and a Concat joins them again. That is exact, but every added layer takes time.
"""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.graph.conv import Conv
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import input_names, output_names
from pipeline.quantize.network import SMOOTH, Layer, Network
from pipeline.quantize.observe import MinMax
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.noise import Term, activation_term, in_term_units, total_noise, weight_term
from pipeline.quantize.tune.order import Reordering, is_dense, reordering
from pipeline.targets.chips import Quantization
from pipeline.targets.timing.board import board_cycles_of
from pipeline.targets.timing.plan import steps_of
from pipeline.targets.timing.work import Kind, Timing, Work

MORE_LAYERS = 1 / 3  # at most this share of the model's layers is added,
FEW_LAYERS = 24  # or this many to a small model
MORE_TIME = 0.08  # at most this share of a frame's time is added,
FEW_CYCLES = 200_000  # or this much to a fast model
# A cut is made if  gain / error left > WORTH * added layers + EXCHANGE * added cycles / cycles of a frame.
WORTH, EXCHANGE = 0.001, 2
SLIGHT = 0.005  # this error is added to what is left, so that a model with little error gets no more layers
WORTH_A_COPY = 0.1  # the share of the error that must lie in an exit, for its groups to be copied
COPY_GAIN = 2  # A Conv that only copied would pass the Concat's range back.
GATHER = 3  # a Gather runs on the NPU's slower cores, and counts as this many layers


@dataclass
class Region:
    layers: list[Layer]
    groups: list[np.ndarray]
    terms: list[Term] = field(default_factory=list)
    # The tensors that are read from outside, where a Concat joins the groups. Each has the layers that
    # can take its channels in a new order; or none, and then a Gather restores the old order.
    exits: dict[str, Reordering | None] = field(default_factory=dict)
    # A Conv in front that only pads. Each group gets its own, whose result can then stay in the SRAM.
    padding: Layer | None = None
    # Exits that the groups read too. Each group's is copied for the Concat, so that it keeps a range of its own.
    copied: set[str] = field(default_factory=set)

    def cost(self) -> int:
        """Counts the layers that one more group adds."""
        joins = sum(1 if readers else 1 + GATHER for readers in self.exits.values())
        return len(self.layers) + len(self.copied) + (joins if len(self.groups) == 1 else 0)

    def cycles(self, network: Network, works: dict[str, list[Work]], timing: Timing) -> float:
        """Returns the time that one more group adds: each layer starts once more, and the first reads all its input."""
        head, *rest = (works[layer.name] for layer in self.layers)
        added = [
            replace(work, written=0, products=0, weights=0, spilled=(1, 0))
            if work.kind.engine == "NN"
            else work
            for work in head
        ]
        added += (Work(work.kind, 0, 0) for layer in rest for work in layer)
        gathered = [name for name, readers in self.exits.items() if not readers and len(self.groups) == 1]
        added += (Work(Kind.SHADER, 0, math.prod(network.shapes[name])) for name in gathered)
        return board_cycles_of(added, timing)


def plan(
    network: Network, min_max: MinMax, stats: ChannelStats, quantization: Quantization, timing: Timing | None
) -> list[Region]:
    """Chooses cuts greedily, by the error that each takes away for the layers and the time that it adds.

    For a chip without a `timing`, only the layers count.
    """
    heads = [layer for layer in network.layers if is_dense(network, layer) and not network.shifts(layer)]
    heads = [layer for layer in heads if layer.name in stats.sensitivity and layer.name in min_max]
    left = total_noise(network, min_max, stats)
    regions = [_region(network, head, min_max, stats, left) for head in heads]
    gates = {gate for region in regions for one in region.exits.values() if one for gate in one.gates}
    regions = [region for region in regions if region.layers[0] not in gates]
    works = _works(network, timing) if timing else {}
    whole = sum(board_cycles_of(work, timing) for work in works.values()) if timing else 0
    frame = max(FEW_CYCLES / MORE_TIME, whole)
    queue: list[tuple[float, int, int, float, list[np.ndarray]]] = []

    def cycles_added(at: int) -> float:
        return regions[at].cycles(network, works, timing) if timing else 0

    def price(at: int) -> float:
        """Returns the fraction of the error that one more group must take away."""
        return WORTH * regions[at].cost() + EXCHANGE * cycles_added(at) / frame

    def offer(at: int, group: int) -> None:
        gain, *parts = _best_cut(regions[at].terms, regions[at].groups[group])
        heapq.heappush(queue, (-gain / price(at), at, group, gain, parts))

    for at in range(len(regions)):
        offer(at, 0)
    allowed = max(FEW_LAYERS, MORE_LAYERS * len(network.layers))
    left += SLIGHT * in_term_units(quantization)
    time = MORE_TIME * frame
    while queue:
        _, at, group, gain, parts = heapq.heappop(queue)
        cost, cycles = regions[at].cost(), cycles_added(at)
        if cost <= allowed and cycles <= time and gain > price(at) * left:
            left, allowed, time = left - gain, allowed - cost, time - cycles
            regions[at].groups[group] = parts[0]
            regions[at].groups.append(parts[1])
            offer(at, group)
            offer(at, len(regions[at].groups) - 1)
    return [region for region in regions if len(region.groups) > 1]


def _works(network: Network, timing: Timing) -> dict[str, list[Work]]:
    """Lists the NPU's operations for each layer."""
    works: dict[str, list[Work]] = {layer.name: [] for layer in network.layers}
    names = {layer.nodes[-1].name or layer.name: layer.name for layer in network.layers}
    for step in steps_of(network.model, timing):
        works.setdefault(names.get(step.node, step.node), []).append(step.work)
    return works


def _by_channel(network: Network, layer: Layer, channels: int) -> bool:
    if layer.op == "Conv":
        weight = network.weight(layer)
        return weight is not None and len(weight) == layer.attribute("group", 1) == channels
    if layer.op == "PRelu":
        slopes = network.constants.get(layer.operands[1])
        return slopes is not None and (slopes.size == 1 or slopes.shape[-3:] == (channels, 1, 1))
    if layer.op in SMOOTH:
        return None not in network.scalars(layer.operands)
    return layer.op in ("MaxPool", "AveragePool") and len(layer.outputs) == 1


def _region(network: Network, head: Layer, min_max: MinMax, stats: ChannelStats, noise: float) -> Region:
    channels, inside = network.shapes[head.name][1], {head.name}
    region = Region([head], [np.arange(channels)])
    before = network.producer.get(head.inputs[0])
    if (
        before
        and network.shifts(before)
        and any(before.attribute("pads", ()))
        and network.only_reader(before.name)
    ):
        region.padding = before
    for layer in region.layers:
        for reader in network.readers[layer.name]:
            follows = inside.issuperset(reader.inputs) and reader.name in min_max
            if follows and reader.name not in inside and _by_channel(network, reader, channels):
                region.layers.append(reader)
                inside.add(reader.name)
    joined = set()  # these take the Concat's range, and gain nothing
    for layer in reversed(region.layers):
        name, readers = layer.name, network.readers[layer.name]
        outside = [reader for reader in readers if reader.name not in inside]
        own = activation_term(network, name, min_max, stats)
        is_read_inside = any(reader.name in inside and not network.passes_on(reader) for reader in readers)
        if outside and is_read_inside and not network.passes_on(layer) and own.noise > WORTH_A_COPY * noise:
            region.exits[name] = None
            region.copied.add(name)
            region.terms.append(own)
        elif outside or name in network.outputs:
            region.exits[name] = reordering(network, name, inside)
            joined.add(name)
        elif any(reader.name in joined and network.passes_on(reader) for reader in readers):
            joined.add(name)
        elif not network.passes_on(layer):
            region.terms.append(own)
        if network.weight(layer) is not None:
            region.terms.append(weight_term(network, layer, stats))
    return region


def _best_cut(terms: list[Term], channels: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    """Returns the error that the best division in two takes away, and the two parts.

    A term is a tensor or a layer's weights. In a group it costs (the group's range)^2 * (its channels' sensitivities).
    The channels are sorted in several ways, and each order is cut at its best place. They are sorted by their width
    in each term, by their squared widths weighted by the terms' costs (`stakes`), and by that over their own
    sensitivity (`needs`).
    """
    rows = np.array([(term.low[channels], term.high[channels], term.sensitivity[channels]) for term in terms])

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


def split(
    network: Network, min_max: MinMax, stats: ChannelStats, quantization: Quantization, timing: Timing | None
) -> tuple[onnx.ModelProto, MinMax, list[str]]:
    """Returns the new model, its tensors' least and greatest values, and a note for each region that was split."""
    regions = plan(network, min_max, stats, quantization, timing)
    if not regions:
        return network.model, min_max, []
    splitter = _Splitter(network, min_max)
    for region in regions:  # the readers first, since one may head another region
        splitter.reorder_readers(region)
    for region in regions:
        branches = [splitter.branch(region, number) for number in range(len(region.groups))]
        for name in region.exits:
            splitter.join(region, name, [branch[name] for branch in branches])
    notes = [f"{quoted(region.layers[0].name)} into {len(region.groups)}" for region in regions]
    return splitter.draft.finish(), splitter.min_max, notes


class _Splitter:
    def __init__(self, network: Network, min_max: MinMax) -> None:
        self.draft, self.min_max, self.constants = (
            Draft(network.model),
            dict(min_max),
            dict(network.constants),
        )
        self.shapes = network.shapes
        self.nodes = {node.outputs[0].name: node for node in self.draft.graph}

    def reorder_readers(self, region: Region) -> None:
        order = np.concatenate(region.groups)
        for found in filter(None, region.exits.values()):
            changes = [(reader, 1, 1) for reader in found.readers]
            changes += [(gate, at, 0) for gate in found.gates for at in range(1, len(gate.operands))]
            for layer, at, axis in changes:
                name = layer.operands[at]
                self.constants[name] = self.constants[name].take(order, axis)
                self.nodes[layer.name].replace_input_with(at, self.draft.constant(name, self.constants[name]))
            for name in found.tensors[1:]:
                self.min_max[name] = self.min_max[name][:, order]

    def branch(self, region: Region, number: int) -> dict[str, ir.Value]:
        """Makes one group's copy of each tensor."""
        channels, made = region.groups[number], dict[str, ir.Value]()
        if padding := region.padding:
            made[padding.name] = self._again(padding.name, self.nodes[padding.name].inputs, number)
            self.min_max[str(made[padding.name].name)] = self.min_max[padding.name]
        for layer in region.layers:
            for original in layer.nodes:
                result, sources = output_names(original)[0], input_names(original)
                node, stem = self.nodes[result], f"{result}_group{number}"
                inputs = [made.get(name, value) for name, value in zip(sources, node.inputs, strict=False)]
                for at, name in enumerate(sources):
                    if name in self.constants and self.constants[name].size > 1:
                        own = self.constants[name].take(channels, 0 if layer.op == "Conv" else -3)
                        inputs[at] = self.draft.constant(f"{stem}_constant", own)
                is_depthwise = layer.op == "Conv" and layer is not region.layers[0]
                made[result] = self._again(
                    result, inputs, number, **({"group": len(channels)} if is_depthwise else {})
                )
            self.min_max[str(made[layer.name].name)] = self.min_max[layer.name][:, channels]
        return made

    def _again(self, name: str, inputs: Sequence[ir.Value | None], number: int, **changes: int) -> ir.Value:
        node = self.nodes[name]
        attributes = {key: attribute.value for key, attribute in node.attributes.items()}
        return self.draft.op(node.op_type, inputs, f"{name}_group{number}", **attributes | changes)

    def join(self, region: Region, name: str, parts: list[ir.Value]) -> None:
        draft, order = self.draft, np.concatenate(region.groups)
        if name in region.copied:
            self._join_copies(region, name, parts)
            return
        last = draft.node("Concat", parts, f"{name}_groups", axis=1)
        self.min_max[name if region.exits[name] else str(last.name)] = self.min_max[name][:, order]
        if not region.exits[name]:
            back = draft.constant(f"{name}_order", np.argsort(order))
            last = draft.node("Gather", [last.outputs[0], back], name, axis=1)
        draft.replace(self.nodes[name].outputs[0], last.outputs[0])
        last.name = name

    def _join_copies(self, region: Region, name: str, parts: list[ir.Value]) -> None:
        """One more Conv undoes the copies' gain, and restores the order."""
        draft, order, sides = self.draft, np.concatenate(region.groups), self.shapes[name][2:]
        copies = [
            Conv.pointwise(COPY_GAIN * np.eye(len(group)), sides).written(draft, part, f"{name}_groups")
            for group, part in zip(region.groups, parts, strict=True)
        ]
        joined = draft.op("Concat", copies, f"{name}_groups", axis=1)
        for value, channels in zip((*copies, joined), (*region.groups, order), strict=True):
            self.min_max[str(value.name)] = COPY_GAIN * self.min_max[name][:, channels]
        back = Conv.pointwise(np.eye(len(order))[np.argsort(order)] / COPY_GAIN, sides).written(
            draft, joined, name
        )
        draft.replace_node(self.nodes[name], back)
