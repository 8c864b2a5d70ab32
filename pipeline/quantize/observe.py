"""The range of every stored tensor, as the toolkit's default calibration finds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.progress import track
from pipeline.quantize.network import Network
from pipeline.quantize.parallel import each
from pipeline.runtime import Session

Range = tuple[float, float]


@dataclass(frozen=True)
class Ranges:
    tensors: dict[str, Range]  # every stored tensor
    weights: dict[str, Range] = field(
        default_factory=dict
    )  # by layer; one that is left out takes its extremes


def observe(network: Network, pictures: Sequence[np.ndarray], *, pixel_input: bool) -> Ranges:
    """The least and greatest value over all pictures, among all the tensors that share a range."""
    watched = [name for name in network.stored if not network.clamped(name)]
    model = network.part(network.layers)
    ends = [f"{name}:{op}" for name in watched for op in ("ReduceMin", "ReduceMax")]
    for end in ends:
        name, op = end.rsplit(":", 1)
        model.graph.node.append(onnx.helper.make_node(op, [name], [end], keepdims=0))
    session = Session(model, ends, optimise=True)

    low, high = np.zeros(len(watched)), np.zeros(len(watched))
    for found in each(lambda picture: session({network.input: picture}), track(pictures, "Measuring ranges")):
        values = np.array([found[end] for end in ends]).reshape(-1, 2)
        low, high = np.minimum(low, values[:, 0]), np.maximum(high, values[:, 1])
    own = dict(zip(watched, zip(low.tolist(), high.tolist(), strict=True), strict=True))
    for name, extremes in own.items():
        if not np.isfinite(extremes).all():
            raise Refused(
                f"tensor {quoted(name)} is infinite or not a number on the calibration pictures, so it has "
                "no range; check [preprocess], or end the model before it with outputs.cut"
            )
    if pixel_input:
        own[network.input] = (0.0, 255.0)

    tensors = {}
    for group in network.groups:
        lows, highs = zip(*(own[name] for name in group if name in own), strict=True)
        tensors |= dict.fromkeys(group, (min(lows), max(highs)))
    return Ranges({name: tensors[name] for name in network.stored})
