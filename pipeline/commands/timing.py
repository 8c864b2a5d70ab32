"""The `speed` that `inspect`, `run` and `convert` report."""

from pathlib import Path

import onnx

from pipeline.config.schema import TargetSection
from pipeline.graph.model_file import read_model
from pipeline.graph.view import View
from pipeline.output.manifest import Accuracy, Manifest
from pipeline.stages.cut import auto
from pipeline.stages.speed import stage
from pipeline.targets.boards import BOARDS
from pipeline.targets.chips import A311D_TIMING
from pipeline.targets.timing.advice import CUT_FAST, TUNING, advised
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.speed import Speed


def of_model(model: onnx.ModelProto) -> Speed:
    """Estimates the time on a VIM3, for a model that no config has given a board yet."""
    return advised(estimate(model, A311D_TIMING), _ending(model))


def of_conversion(speed: Speed, model: onnx.ModelProto, manifest: Manifest) -> Speed:
    """The compiler sees one model. What takes a second one to work out stays as `prep run` estimated it."""
    estimated = manifest.speed
    may_cut = estimated is None or CUT_FAST in (gain.what for gain in estimated.advice)
    # An older folder's times have no range, and are on another scale, or they are those of another chip.
    is_alike = (
        estimated
        and estimated.chip == speed.chip
        and bool(estimated.milliseconds_range) == bool(speed.milliseconds_range)
    )
    prices, advice = (estimated.prices, estimated.advice) if estimated and is_alike else ((), ())
    return advised(speed, _ending(model) if may_cut else (), prices, advice)


def _ending(model: onnx.ModelProto) -> set[str]:
    """Names the nodes that `cut = "fast"` would leave to the host."""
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
) -> Speed | None:
    """Estimates the time of what the scripts convert, which is the tuned model, if there is one."""
    timing, int16 = BOARDS[target.board].chip.timing, target.quantization == "int16"
    if not timing:
        return None
    speed = plain = estimate(model, timing, int16)
    prices, advice = [], []
    if not target.speed:
        faster = estimate(stage.apply(model, timing).model, timing, int16)
        advice.append(plain.more_than(faster, "leave out target.speed = false"))
    if accuracy and accuracy.tuned:
        speed = estimate(model := read_model(folder / accuracy.with_ranges.model), timing, int16)
        prices.append(speed.more_than(plain, TUNING))
    if accuracy and accuracy.int16_layers:
        what = f"{len(accuracy.int16_layers)} layers in int16" + ", if you convert with HYBRID=1" * (
            not accuracy.is_hybrid
        )
        hybrid = estimate(model, timing, accuracy.int16_layers)
        prices.append(hybrid.more_than(speed, what))
        speed = hybrid if accuracy.is_hybrid else speed
    if accuracy and (layers := accuracy.int16_if_refitted):
        what = f'{len(layers)} layers in int16, if you set target.int16_layers = "auto"'
        prices.append(estimate(model, timing, layers).more_than(speed, what))
    if int16:
        narrow = estimate(model, timing)
        prices.append(speed.more_than(narrow, "int16 in place of 8 bits"))
        advice.append(speed.more_than(narrow, 'set target.quantization = "uint8"'))
    return advised(speed, () if is_cut_fast else _ending(model), prices, advice)
