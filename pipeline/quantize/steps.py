"""What 8 bits do to a model, which layers are to blame, and a tuned model that keeps its accuracy."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import onnx

from pipeline.output.accuracy import Accuracy, Score
from pipeline.quantize.absorb import absorb
from pipeline.quantize.advice import cut_advice, hybrid_advice, int16_layers
from pipeline.quantize.network import Network
from pipeline.quantize.objective import differentiable
from pipeline.quantize.observe import Ranges, observe, toolkit_ranges
from pipeline.quantize.score import Judge, enough, loses
from pipeline.quantize.simulate import simulation
from pipeline.quantize.survey import blame, survey
from pipeline.quantize.tuning import tuned_from
from pipeline.targets.boards import Quantization
from pipeline.targets.encoding import Encoding
from pipeline.tasks.decoder import Decoder

RANGES_FORMAT = 1
HYBRID_PICTURES = 16
TUNED_LOSS = 0.1  # a tuned model that loses less is not worth the search for slow int16 layers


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
    decoder: Decoder | None,
    tune: bool | Literal["auto"],
    pixel_input: bool,
    hybrid: bool = True,
) -> Quantized:
    """`pixel_input`: the input holds bytes, 0 to 255. `hybrid`: the chip has int16 to advise."""
    network, judge = Network(absorb(model)), Judge(model, unseen, decoder)
    extremes = observe(network, calibration, pixel_input=pixel_input)
    ranges = toolkit_ranges(network, extremes)
    sim = simulation(network, ranges, quantization)
    accuracy = Accuracy(decoder.task.metric if decoder else None, len(unseen), judge.scores(sim)[0])
    if not network.fixed:
        why = 'Some shapes depend on values, so no layer was blamed or tuned; set outputs.cut = "auto".'
        return _result(network, ranges, quantization, sim, replace(accuracy, advice=(why,)))

    decoder = differentiable(decoder, model, calibration[0])
    found = survey(network, ranges, quantization, calibration, decoder)
    blamed = blame(network, found)
    accuracy = replace(accuracy, blame=blamed)
    advice = cut_advice(network, extremes, ranges, blamed)
    if tune is True or (tune == "auto" and loses(accuracy.plain)):
        tuned = tuned_from(
            network, extremes, found, quantization, calibration, decoder, pixel_input=pixel_input
        )
        tuned_sim = simulation(tuned.network, tuned.ranges, quantization)
        default = toolkit_ranges(tuned.network, observe(tuned.network, calibration, pixel_input=pixel_input))
        score, without = judge.scores(tuned_sim, simulation(tuned.network, default, quantization))
        if judge.prefers((tuned_sim, score), (sim, accuracy.plain)):
            network, ranges, sim = tuned.network, tuned.ranges, tuned_sim
            accuracy = replace(accuracy, tuned=score, tuned_without_ranges=without, notes=tuned.notes)
        else:
            accuracy = replace(
                accuracy, notes=("the tuned model did no better on the unseen pictures, and was dropped",)
            )
    elif loses(accuracy.plain):
        advice.append('Set target.tune = "auto": tuning usually takes back most of the loss.')
    if enough(accuracy.plain) or (accuracy.tuned and enough(accuracy.tuned, TUNED_LOSS)):
        return _result(network, ranges, quantization, sim, accuracy)

    if quantization == "int8":
        advice.append('Set target.quantization = "uint8": its scales need not be powers of two.')
    if hybrid and quantization != "int16":
        if accuracy.tuned:
            blamed = blame(network, survey(network, ranges, quantization, calibration, decoder))

        def hybrid_score(layers: Sequence[str]) -> Score:
            return judge.scores(simulation(network, ranges, quantization, layers), most=HYBRID_PICTURES)[0]

        if wide := int16_layers(network, blamed, accuracy.delivered, hybrid_score):
            accuracy = replace(accuracy, int16_layers=wide[0])
            advice.append(hybrid_advice(*wide, len(network.layers)))
    return _result(network, ranges, quantization, sim, replace(accuracy, advice=tuple(advice)))


def _result(
    network: Network, ranges: Ranges, quantization: Quantization, sim: onnx.ModelProto, accuracy: Accuracy
) -> Quantized:
    ports = [name for name in (network.input, *network.outputs) if name in ranges.tensors]
    encodings = {name: Encoding.for_range(*ranges.tensors[name], quantization) for name in ports}
    if not accuracy.tuned:
        return Quantized(sim, None, None, accuracy, encodings)
    document = {
        "format": RANGES_FORMAT,
        "quantization": quantization,
        "tensors": {name: list(extent) for name, extent in ranges.tensors.items()},
        "weights": {name: list(extent) for name, extent in ranges.weights.items()},
    }
    return Quantized(sim, network.model, document, accuracy, encodings)
