"""The least and greatest value of every stored tensor, and the ranges that the toolkit's min-max calibration gives."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.runtime import Session
from pipeline.progress import track
from pipeline.quantize.network import Group, Layer, Network
from pipeline.quantize.parallel import each
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding

Range = tuple[float, float]
MinMax = dict[str, np.ndarray]  # by tensor: a row of least values and a row of greatest, a column a channel

PIXELS: Range = (0.0, 255.0)


@dataclass(frozen=True)
class Ranges:
    """What ranges.json holds."""

    quantization: Quantization
    tensors: dict[str, Range]  # every stored tensor
    # By layer. One that is left out takes its least and greatest weight.
    weights: dict[str, Range] = field(default_factory=dict)

    def encoding(self, tensor: str, quantization: Quantization | None = None) -> Encoding:
        return Encoding.for_range(*self.tensors[tensor], quantization or self.quantization)

    def to_json(self) -> str:
        return json.dumps({"format": 1, **vars(self)}, indent=1) + "\n"


def observe(network: Network, pictures: Sequence[np.ndarray], *, pixel_input: bool) -> MinMax:
    """Over all pictures, and widened to hold 0. A tensor that a Relu clamps has that Relu's."""
    watched = [name for name in network.stored if not network.clamped(name)]
    model, ends = network.part(network.layers), []
    for name in watched:
        shape = network.shapes.get(name, ())
        axes = list(range(2, len(shape))) or None
        for op in ("ReduceMin", "ReduceMax"):
            ends.append(f"{name}:{op}")
            reduces = op if len(shape) != 2 else "Identity"
            model.graph.node.append(onnx.helper.make_node(reduces, [name], ends[-1:], axes=axes))
    session = Session(model, ends, optimise=True)

    min_max: MinMax = {}
    for found in each(lambda picture: session({network.input: picture}), track(pictures, "Measuring ranges")):
        for name in watched:
            low, high = (np.atleast_2d(found[f"{name}:{op}"]) for op in ("ReduceMin", "ReduceMax"))
            rows = min_max.setdefault(name, np.zeros((2, low.shape[1])))
            np.minimum(rows[0], low.min(axis=0).ravel(), out=rows[0])
            np.maximum(rows[1], high.max(axis=0).ravel(), out=rows[1])
    for name, rows in min_max.items():
        if not np.isfinite(rows).all():
            raise Refused(
                f"tensor {quoted(name)} is infinite or not a number on the calibration pictures, so it has "
                "no range; check [preprocess], or end the model before it with outputs.cut"
            )
    if pixel_input:
        min_max[network.input].T[:] = PIXELS
    for name in reversed(network.stored):
        if name not in min_max:
            min_max[name] = min_max[network.readers[name][0].name]
    return min_max


def span(group: Group, min_max: MinMax) -> Range:
    return (
        min(float(min_max[name][0].min()) for name in group),
        max(float(min_max[name][1].max()) for name in group),
    )


def toolkit_ranges(network: Network, min_max: MinMax, quantization: Quantization) -> Ranges:
    def shares(name: str, reader: Layer) -> bool:
        """Between two Concats the toolkit puts a converter. Behind a Split it only sometimes does."""
        source = network.producer.get(name)
        converts = reader.op == "Concat" and source is not None and source.op == "Concat"
        return network.passes_on(reader) and not converts

    tensors: dict[str, Range] = {}
    for group in network.groups(shares):
        tensors |= dict.fromkeys(group, span(group, min_max))
    for name in network.stored:
        relu = network.only_reader(name) if network.clamped(name) else network.producer.get(name)
        if (ceiling := network.ceiling(relu)) is not None:  # it never takes more of a range than it can fill
            tensors[name] = (0.0, min(tensors[name][1], ceiling))
    return Ranges(quantization, {name: tensors[name] for name in network.stored})
