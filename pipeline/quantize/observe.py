"""The least and greatest value of every stored tensor, and the ranges that the toolkit's min-max calibration gives."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import onnx

from pipeline.errors import Refused, listed, quoted
from pipeline.graph.release import is_heavy
from pipeline.graph.runtime import Session
from pipeline.progress import track
from pipeline.quantize.memory import segments
from pipeline.quantize.network import Group, Layer, Network
from pipeline.quantize.parallel import each
from pipeline.targets.chips import Quantization
from pipeline.targets.encoding import Encoding

Range = tuple[int | float, int | float]  # A whole number stays one through the cache, as ranges.json shows.
MinMax = dict[str, np.ndarray]  # by tensor: a row of least values and a row of greatest, a column a channel

PIXELS: Range = (0.0, 255.0)
_ENDS = ("ReduceMin", "ReduceMax")


@dataclass(frozen=True)
class Ranges:
    """The number format and the range of every tensor, which ranges.json holds."""

    quantization: Quantization
    tensors: dict[str, Range]  # every stored tensor
    # By layer. One that is left out takes its least and greatest weight.
    weights: dict[str, Range] = field(default_factory=dict)
    # The layers go by their results. The manifest holds them, and ranges.json does not.
    int16_layers: tuple[str, ...] = ()

    def format_of(self, layer: Layer | None) -> Quantization:
        """Returns the format in which a layer computes. None stands for the model's input."""
        return "int16" if layer and layer.name in self.int16_layers else self.quantization

    def coarsest(self, network: Network, tensor: str) -> Quantization:
        """Returns the narrowest format that the tensor passes through. The ports keep the model's own."""
        layers = (network.producer.get(tensor), *network.readers[tensor])
        is_wide = tensor not in network.outputs and all(self.format_of(layer) == "int16" for layer in layers)
        return "int16" if is_wide else self.quantization

    def encoding(self, tensor: str, quantization: Quantization | None = None) -> Encoding:
        return Encoding.for_range(*self.tensors[tensor], quantization or self.quantization)

    def of_ports(self, network: Network) -> dict[str, Encoding]:
        """The encodings of the input and outputs. An output that stays float has none."""
        ports = (network.input, *network.outputs)
        return {name: self.encoding(name) for name in ports if name in self.tensors}

    def to_json(self) -> str:
        fields = {"quantization": self.quantization, "tensors": self.tensors, "weights": self.weights}
        return json.dumps({"format": 1, **fields}, indent=1) + "\n"


def observe(
    network: Network,
    pictures: Sequence[np.ndarray],
    *,
    pixel_input: bool,
    unseen: Sequence[np.ndarray] = (),
    names: Sequence[str] = (),
) -> MinMax:
    """Over all pictures.

    A picture on which a tensor is not finite is refused. So is one of `unseen`, which give no range.
    `names` has those of both.
    """
    min_max: MinMax = {}
    spoiled: dict[int, str] = {}  # by picture, the first tensor that is not finite
    for at, found in enumerate(observe_each(network, chain(track(pictures, "Measuring ranges"), unseen))):
        if bad := next((name for name, rows in found.items() if not np.isfinite(rows).all()), None):
            spoiled[at] = bad
        elif at < len(pictures):
            min_max = widest(min_max or found, found)
    if spoiled:
        raise _not_finite(spoiled, names, len(pictures) + len(unseen))
    if pixel_input:
        min_max[network.input].T[:] = PIXELS
    return min_max


def observe_each(network: Network, pictures: Iterable[np.ndarray]) -> Iterator[MinMax]:
    """For each picture, and widened to hold 0. A tensor that a Relu clamps has that Relu's."""
    watched = [name for name in network.stored if not network.clamped(name)]
    session = _measuring(network, watched)
    for found in each(lambda picture: session({network.input: picture}), pictures):
        min_max: MinMax = {}
        for name in watched:
            low, high = (np.atleast_2d(found[f"{name}:{op}"]) for op in _ENDS)
            rows = low.min(axis=0, initial=0).ravel(), high.max(axis=0, initial=0).ravel()
            min_max[name] = np.array(rows, float)
        for name in reversed(network.stored):
            if name not in min_max:
                min_max[name] = min_max[network.readers[name][0].name]
        yield min_max


def widest(these: MinMax, those: MinMax) -> MinMax:
    return {
        name: np.array([np.minimum(low, those[name][0]), np.maximum(high, those[name][1])])
        for name, (low, high) in these.items()
    }


def _measuring(network: Network, watched: Sequence[str]) -> Session:
    """Gives each tensor's least and greatest values, by channel."""
    model, ends = network.part(network.layers), []
    for name in watched:
        shape = network.shapes.get(name, ())
        axes = list(range(2, len(shape))) or None
        for op in _ENDS:
            ends.append(f"{name}:{op}")
            reduces = op if len(shape) != 2 else "Identity"
            model.graph.node.append(onnx.helper.make_node(reduces, [name], ends[-1:], axes=axes))
    if len(segments(network)) == 1:
        return Session(model, ends, optimise=not is_heavy(model))  # which would copy the weights
    # Each tensor is measured as soon as it is made, so that it need not be kept. Optimising would reorder that.
    measures = set(ends)
    nodes = sorted(model.graph.node, key=lambda node: node.output[0] not in measures)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return Session(model, ends, in_order=True)


def _not_finite(spoiled: dict[int, str], names: Sequence[str], count: int) -> Refused:
    finding = f"tensor {quoted(next(iter(spoiled.values())))} is infinite or not a number on"
    other_way = "end the model before that tensor with outputs.cut"
    if not names or len(spoiled) == count:
        return Refused(
            f"{finding} the calibration pictures, so it has no range; check [preprocess], or {other_way}"
        )
    files = list(dict.fromkeys(quoted(names[at]) for at in spoiled))
    shown = listed(files if len(files) <= 5 else [*files[:4], f"{len(files) - 4} more"])
    return Refused(
        f"{finding} {shown}, though not on the other pictures; "
        f"take {'it' if len(files) == 1 else 'them'} out, or {other_way}",
        key="calibration.images",
    )


def span(group: Group, min_max: MinMax) -> Range:
    return (
        min(float(min_max[name][0].min()) for name in group),
        max(float(min_max[name][1].max()) for name in group),
    )


def toolkit_groups(network: Network) -> list[Group]:
    def shares(name: str, reader: Layer) -> bool:
        """Between two Concats the toolkit puts a converter. Behind a Split it only sometimes does."""
        source = network.producer.get(name)
        converts = reader.op == "Concat" and source is not None and source.op == "Concat"
        return network.passes_on(reader) and not converts

    return network.groups(shares)


def toolkit_ranges(network: Network, min_max: MinMax, quantization: Quantization) -> Ranges:
    tensors: dict[str, Range] = {}
    for group in toolkit_groups(network):
        tensors |= dict.fromkeys(group, span(group, min_max))
    for name in network.stored:
        relu = network.only_reader(name) if network.clamped(name) else network.producer.get(name)
        if (ceiling := network.ceiling(relu)) is not None:  # it never takes more of a range than it can fill
            tensors[name] = (0.0, min(tensors[name][1], ceiling))
    return Ranges(quantization, {name: tensors[name] for name in network.stored})
