"""The extremes of every stored tensor, and the ranges that the toolkit's default calibration makes of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.runtime import Session
from pipeline.progress import track
from pipeline.quantize.layers import Layer
from pipeline.quantize.network import Group, Network
from pipeline.quantize.parallel import each

Range = tuple[float, float]
Extremes = dict[str, np.ndarray]  # by tensor: a row of least values and a row of greatest, a column a channel

PIXELS: Range = (0.0, 255.0)


@dataclass(frozen=True)
class Ranges:
    tensors: dict[str, Range]  # every stored tensor
    weights: dict[str, Range] = field(default_factory=dict)  # by layer; one left out takes its extremes


def observe(network: Network, pictures: Sequence[np.ndarray], *, pixel_input: bool) -> Extremes:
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

    extremes: Extremes = {}
    for found in each(lambda picture: session({network.input: picture}), track(pictures, "Measuring ranges")):
        for name in watched:
            low, high = (np.atleast_2d(found[f"{name}:{op}"]) for op in ("ReduceMin", "ReduceMax"))
            rows = extremes.setdefault(name, np.zeros((2, low.shape[1])))
            np.minimum(rows[0], low.min(axis=0).ravel(), out=rows[0])
            np.maximum(rows[1], high.max(axis=0).ravel(), out=rows[1])
    for name, rows in extremes.items():
        if not np.isfinite(rows).all():
            raise Refused(
                f"tensor {quoted(name)} is infinite or not a number on the calibration pictures, so it has "
                "no range; check [preprocess], or end the model before it with outputs.cut"
            )
    if pixel_input:
        extremes[network.input].T[:] = PIXELS
    for name in reversed(network.stored):
        if name not in extremes:
            extremes[name] = extremes[network.readers[name][0].name]
    return extremes


def span(group: Group, extremes: Extremes) -> Range:
    return (
        min(float(extremes[name][0].min()) for name in group),
        max(float(extremes[name][1].max()) for name in group),
    )


def toolkit_ranges(network: Network, extremes: Extremes) -> Ranges:
    def shares(name: str, reader: Layer) -> bool:
        """Between two Concats the toolkit puts a converter. Behind a Split it only sometimes does."""
        source = network.producer.get(name)
        converts = reader.op == "Concat" and source is not None and source.op == "Concat"
        return network.passes_on(reader) and not converts

    tensors: dict[str, Range] = {}
    for group in network.groups(shares):
        tensors |= dict.fromkeys(group, span(group, extremes))
    for name in network.stored:
        relu = network.only_reader(name) if network.clamped(name) else network.producer.get(name)
        if (ceiling := network.ceiling(relu)) is not None:  # it never takes more of a range than it can fill
            tensors[name] = (0.0, min(tensors[name][1], ceiling))
    return Ranges({name: tensors[name] for name in network.stored})
