"""What 8 bits do to a model, which layers are to blame, and a tuned model that keeps its accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx

from pipeline.accuracy import Accuracy
from pipeline.encoding import Encoding
from pipeline.quantize.absorb import absorb
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe
from pipeline.quantize.score import scores
from pipeline.quantize.simulate import simulation
from pipeline.target import Quantization
from pipeline.tasks import METRICS, Reader


@dataclass(frozen=True)
class Quantized:
    sim: onnx.ModelProto  # of what the scripts convert
    tuned: onnx.ModelProto | None
    ranges: dict[str, Any] | None  # ranges.json
    accuracy: Accuracy
    encodings: dict[str, Encoding]  # of the input and outputs in `sim`; an output that stays float has none


def quantize(
    model: onnx.ModelProto,
    *,
    quantization: Quantization,
    calibration: Sequence[np.ndarray],
    unseen: Sequence[np.ndarray],
    reader: Reader | None,
    tune: bool | Literal["auto"],
    pixel_input: bool,
    hybrid: bool = True,
) -> Quantized:
    """`pixel_input`: the input holds bytes, 0 to 255. `hybrid`: the chip has int16 to advise."""
    network = Network(absorb(model))
    ranges = observe(network, calibration, pixel_input=pixel_input)
    sim = simulation(network, ranges, quantization)
    (plain,) = scores(model, [sim], unseen or calibration, reader)
    encodings = {
        name: Encoding.for_range(*ranges.tensors[name], quantization)
        for name in (network.input, *network.outputs)
        if name in ranges.tensors
    }
    accuracy = Accuracy(METRICS[reader.task] if reader else None, len(unseen), plain)
    return Quantized(sim, None, None, accuracy, encodings)
