"""Chooses the SiLUs that give way to Relus, and the number of ramps for each. The refit makes up for most of the error.

A SiLU takes a cycle for each value. One ramp saves all of that, and each further ramp saves less and errs less. The
*harm* of a choice is each channel's error times its sensitivity. Choices are taken in the order of the harm that they
add for the time that they save, which is the greedy solution of a multiple-choice knapsack.
"""

import bisect
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx.helper import make_node
from scipy.special import expit

from pipeline.graph.runtime import Session, Tensors
from pipeline.quantize.network import Layer, Network, Nodes
from pipeline.quantize.observe import Ranges
from pipeline.quantize.parallel import each
from pipeline.quantize.sensitivity import ChannelStats
from pipeline.quantize.tune.clipping import tuned_groups
from pipeline.quantize.tune.histograms import Histograms
from pipeline.quantize.tune.ramps import COUNTS, Ramps, can_take_ramps, fit_ramps, with_ramps
from pipeline.quantize.tune.teacher import Teacher, rescaled
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.work import Timing

SAMPLES = 2500  # values of each channel
LEAST_TOP = 1.0  # of the range of ramps, where a SiLU's input is hardly ever positive

_Unit = tuple[Layer, ...]  # SiLUs that get the same number of ramps


@dataclass(frozen=True)
class Rectified:
    teacher: Teacher  # of the new network; it gives what the SiLUs gave
    ranges: Ranges
    histograms: Histograms
    counts: tuple[int, ...]  # the ramps of each SiLU that was replaced


class Choices:
    """Holds the steps by which a network's SiLUs give way, the least harmful first.

    Each Conv must have its own parameters. `bends` has the factors that equalisation passed through the SiLUs.
    """

    def __init__(
        self,
        teacher: Teacher,
        ranges: Ranges,
        stats: ChannelStats,
        pictures: Sequence[np.ndarray],
        bends: Tensors,
        timing: Timing,
    ) -> None:
        self._network = network = teacher.network
        self._timing = timing
        units = dict(_units(network, stats))
        layers = [layer for unit in units for layer in unit]
        self._fits = _fits(teacher, layers, pictures, bends)
        self.tops = {layer: max(ranges.tensors[layer.inputs[0]][1], LEAST_TOP) for layer in layers}
        times = {count: self._times(layers, count) for count in (0, *COUNTS)} if layers else {}
        steps = []
        for unit, counts in units.items():
            options = {
                count: (
                    sum(times[0][layer] - times[count][layer] for layer in unit),
                    sum(self._fits[layer][count].error @ stats.sensitivity[layer.name] for layer in unit),
                )
                for count in counts
            }
            steps += [(price, unit, count) for price, count in _worthwhile(options)]
        self._steps = [(unit, count) for _, unit, count in sorted(steps, key=lambda step: step[0])]

    @cached_property
    def most(self) -> float:
        """Returns the fraction of a frame's time that all the steps save."""
        before, after = map(self._cost, (0, len(self._steps)))
        return 1 - after / before if before else 0

    def within(self, allowed: float) -> dict[Layer, Ramps]:
        """Returns the first choices with which a frame takes no longer than this, or else all."""
        counts = range(len(self._steps))
        return self._first(bisect.bisect_left(counts, True, key=lambda taken: self._cost(taken) <= allowed))

    def model(self, chosen: dict[Layer, Ramps]) -> onnx.ModelProto:
        return with_ramps(self._network, chosen, self.tops) if chosen else self._network.model

    def _cost(self, taken: int) -> float:
        return estimate(self.model(self._first(taken)), self._timing).cost

    def _first(self, taken: int) -> dict[Layer, Ramps]:
        return {layer: self._fits[layer][count] for unit, count in self._steps[:taken] for layer in unit}

    def _times(self, layers: Sequence[Layer], count: int) -> dict[Layer, float]:
        """Returns the cost of each SiLU with its Conv, where all have so many ramps, or none has any."""
        model = self.model({layer: self._fits[layer][count] for layer in layers if count})
        results = {node.name or node.output[0]: node.output[0] for node in model.graph.node}
        spent = [(results[one.name], one.cost) for one in estimate(model, self._timing).layers]
        return {
            layer: sum(time for name, time in spent if name in (layer.name, layer.inputs[0]))
            for layer in layers
        }


def rectify(
    teacher: Teacher,
    ranges: Ranges,
    histograms: Histograms,
    choices: Choices,
    allowed: float,
    bends: Tensors,
) -> Rectified:
    """Replaces SiLUs until a frame takes no longer than `allowed`, in the unit of `Speed.cost`, or no SiLU is left."""
    old, chosen = teacher.network, choices.within(allowed)
    network = Network(choices.model(chosen))
    tensors, originals = dict(ranges.tensors), dict(teacher.originals)
    groups = {name: group for group in tuned_groups(old) for name in group}
    for layer, ramps in chosen.items():
        conv, gains = layer.inputs[0], ramps.gains(choices.tops[layer])
        factor = bends.get(layer.name, np.ones(1))
        silu = rescaled(old, layer, 1 / (gains[:, 0] * factor), ramps.knees[:, 0] / factor, factor)
        if ramps.count == 1:
            low, high = ranges.tensors[layer.name]
            tensors |= dict.fromkeys((*groups[layer.name], conv), (0.0, high - low))
            originals[layer.name] = silu
            continue
        (relu,) = network.producer[layer.name].inputs
        tensors |= dict.fromkeys((conv, relu), (0.0, choices.tops[layer]))
        originals[relu] = Nodes([make_node("Identity", [conv], [relu])], {})
        originals[layer.name] = _of_first_ramp(silu, conv, relu, ramps.count)
        histograms = _with_sum(histograms, layer, np.square(ramps.slopes / gains))
    return Rectified(
        Teacher(network, originals),
        replace(ranges, tensors=tensors),
        histograms,
        tuple(ramps.count for ramps in chosen.values()),
    )


def _units(network: Network, stats: ChannelStats) -> Iterator[tuple[_Unit, Sequence[int]]]:
    """Yields the SiLUs that go together, with the numbers of ramps that they can have.

    The compiler copies what a Relu wrote if a Concat joins it to signed values, which undoes the gain. So the
    layers that write the tensors of one range get a single ramp only if all of them do.
    """
    for group in tuned_groups(network):
        layers = [network.producer[name] for name in group if name != network.input]
        layers = [layer for layer in layers if not (network.passes_on(layer) or network.copies(layer))]
        silus = [one for one in layers if can_take_ramps(network, one) and one.name in stats.sensitivity]
        if silus and silus == layers and network.input not in group:
            yield tuple(silus), COUNTS[:1] if any(_would_merge(network, one) for one in silus) else COUNTS
        else:
            yield from (((one,), COUNTS[1:]) for one in silus if not _would_merge(network, one))


def _would_merge(network: Network, silu: Layer) -> bool:
    """Says whether the toolkit might merge the Conv that sums the ramps with another Conv that is added to it."""
    add = network.only_reader(silu.name)
    if not add or add.op != "Add" or not all(map(network.only_reader, add.inputs)):
        return False
    other = next((network.producer.get(name) for name in add.inputs if name != silu.name), None)
    return other is not None and (other.op == "Conv" or (other.op == "Swish" and add.inputs[0] == other.name))


def _worthwhile(options: dict[int, tuple[float, float]]) -> Iterator[tuple[float, int]]:
    """Walks the lower convex hull of (time saved, harm) from no change, and yields each step's slope and count."""
    saved = harm = 0.0
    while prices := {
        count: (more_harm - harm) / (more - saved)
        for count, (more, more_harm) in options.items()
        if more > saved
    }:
        count = min(prices, key=prices.__getitem__)
        yield prices[count], count
        saved, harm = options[count]


def _fits(
    teacher: Teacher, layers: Sequence[Layer], pictures: Sequence[np.ndarray], bends: Tensors
) -> dict[Layer, dict[int, Ramps]]:
    """Fits the ramps to what each SiLU should give, so that they also undo the error of equalising across it."""
    network, random = teacher.network, np.random.default_rng(0)
    session = Session(teacher.model(), [layer.inputs[0] for layer in layers])
    drawn: dict[Layer, list[np.ndarray]] = {layer: [] for layer in layers}
    for picture in pictures if layers else ():
        values = session({network.input: picture})
        for layer in layers:
            channels = values[layer.inputs[0]][0].reshape(network.shapes[layer.name][1], -1)
            drawn[layer].append(random.choice(channels, -(-SAMPLES // len(pictures)), axis=1))

    def fitted(layer: Layer) -> dict[int, Ramps]:
        samples = np.hstack(drawn[layer])
        factors = bends.get(layer.name, np.ones(len(samples)))
        return {
            count: ramps.scaled(factors) for count, ramps in fit_ramps(samples / factors[:, None]).items()
        }

    return dict(zip(layers, each(fitted, layers), strict=True))


def _of_first_ramp(silu: Nodes, source: str, ramps: str, count: int) -> Nodes:
    """Makes the nodes read the first ramp of each channel in place of `source`. The teacher's ramps have no Relu."""
    first = f"{ramps}:first"
    bounds = {
        f"{ramps}:{name}": np.array([value]) for name, value in zip("abcd", (0, 2**31, 1, count), strict=True)
    }
    for node in silu.messages:
        node.input[:] = [first if name == source else name for name in node.input]
    return Nodes([make_node("Slice", [ramps, *bounds], [first]), *silu.messages], silu.constants | bounds)


def _with_sum(histograms: Histograms, silu: Layer, squared_factors: np.ndarray) -> Histograms:
    """The histograms were measured with the SiLU, so its Conv's figures stand for the ramps and for their sum."""
    conv, by_value = silu.inputs[0], dict(histograms.by_value)
    if conv not in histograms.by_channel:
        return histograms
    if silu.name in by_value:
        by_value[conv] = histograms.mapped(silu.name, lambda x: np.maximum(x, 0))
        by_value[silu.name] = histograms.mapped(silu.name, lambda x: x * expit(x))
    own = histograms.by_channel[conv]
    return Histograms(
        by_value,
        histograms.by_channel | {conv: (own[:, None] * squared_factors).ravel(), silu.name: own},
        histograms.smooth | {silu.name: histograms.smooth[conv]},
        [picture | {silu.name: picture[conv]} for picture in histograms.by_tile],
    )
