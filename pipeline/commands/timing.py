"""The `speed` that `inspect`, `run` and `convert` report."""

from pathlib import Path

import onnx

from pipeline.config.schema import TargetSection
from pipeline.graph.model_file import read_model
from pipeline.graph.view import View
from pipeline.output import paths
from pipeline.output.manifest import Accuracy, Manifest
from pipeline.stages.cut import auto
from pipeline.stages.speed import stage
from pipeline.targets.timing.advice import CUT_FAST, advised
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.speed import Price, Speed


def of_model(model: onnx.ModelProto) -> Speed:
    return advised(estimate(model), _ending(model))


def of_conversion(speed: Speed, model: onnx.ModelProto, manifest: Manifest) -> Speed:
    """The compiler sees one model. What takes a second one to work out stays as `prep run` estimated it."""
    estimated = manifest.speed
    may_cut = estimated is None or CUT_FAST in (gain.what for gain in estimated.advice)
    prices, advice = (estimated.prices, estimated.advice) if estimated else ((), ())
    return advised(speed, _ending(model) if may_cut else (), prices, advice)


def _ending(model: onnx.ModelProto) -> set[str]:
    """The nodes that `cut = "fast"` would leave to the host."""
    view = View(model)
    kept = view.upstream(auto.choose(view, (), fast=True).tensors)
    return {node.name or node.outputs[0].name or "" for node in view.nodes if node not in kept}


def of_run(
    folder: Path,
    model: onnx.ModelProto,
    target: TargetSection,
    accuracy: Accuracy | None,
    *,
    is_cut_fast: bool,
) -> Speed:
    """Of what the scripts convert: the tuned model, if there is one."""
    int16 = target.quantization == "int16"
    speed = plain = estimate(model, int16)
    prices, advice = [], []
    if not target.speed:
        gain = plain.cycles - estimate(stage.apply(model).model, int16).cycles
        advice.append(Price.of("leave out target.speed = false", gain))
    if accuracy and accuracy.tuned:
        speed = estimate(model := read_model(folder / paths.TUNED), int16)
        prices.append(Price.of("the layers that tuning added", max(0, speed.cycles - plain.cycles)))
    if accuracy and accuracy.int16_layers:
        hybrid = estimate(model, accuracy.int16_layers).cycles - speed.cycles
        prices.append(
            Price.of(f"{len(accuracy.int16_layers)} layers in int16, if you convert with HYBRID=1", hybrid)
        )
    if int16:
        narrow = speed.cycles - estimate(model).cycles
        prices.append(Price.of("int16 in place of 8 bits", narrow))
        advice.append(Price.of('set target.quantization = "uint8"', narrow))
    return advised(speed, () if is_cut_fast else _ending(model), prices, advice)
