"""Tries each rule on the lowered model, and keeps what it made if the estimate of the NPU's time gains."""

from collections.abc import Callable
from dataclasses import dataclass

import onnx

from pipeline.stages.lower.stage import lower
from pipeline.stages.speed import front, layers, mixes
from pipeline.stages.speed.editor import Editor
from pipeline.stages.state import State, Step
from pipeline.targets.absorb import with_factors_merged
from pipeline.targets.boards import BOARDS
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.work import Timing
from pipeline.verify.claims import Outcome

# A board's cycles to gain for each node that a rewrite adds. The estimate cannot vouch for less.
MARGIN = 2000

Rewrite = Callable[[onnx.ModelProto, Timing], tuple[onnx.ModelProto, int]]  # gives the number of places too


@dataclass(frozen=True)
class Rule:
    name: str
    rewrite: Rewrite
    does: str


def _editing(rule: Callable[[Editor], None]) -> Rewrite:
    def rewrite(model: onnx.ModelProto, timing: Timing) -> tuple[onnx.ModelProto, int]:
        rule(editor := Editor(model, timing))
        return editor.finish(), editor.count

    return rewrite


def _factors(model: onnx.ModelProto, _: Timing) -> tuple[onnx.ModelProto, int]:
    merged = with_factors_merged(model)
    return merged, len(model.graph.node) - len(merged.graph.node)


RULES = (
    Rule("hard-swish", _editing(layers.hard_swish), "hard swish as one layer"),
    Rule("factors", _factors, "factors and offsets into the weights beside them"),
    Rule("focus", _editing(front.focus), "Focus on the convolution cores"),
    Rule("colour", _editing(front.colour), "channel order and scale into the first Conv"),
    Rule("padding", _editing(front.padding), "padding without a copy"),
    Rule("pools", _editing(layers.pools), "a large MaxPool from a smaller one"),
    Rule("leaky", _editing(mixes.leaky_relus), "LeakyRelu or PRelu on the convolution cores"),
    Rule("shuffles", _editing(mixes.shuffles), "a shuffle, Split or Slice of channels in the weights"),
    Rule("joins", _editing(layers.joins), "a Concat without copies"),
    Rule("means", _editing(layers.means), "a global mean on the convolution cores"),
    Rule("depthwise", _editing(layers.depthwise), "a depthwise Conv in groups"),
)


def run(state: State) -> Step:
    target = state.config.target
    timing = BOARDS[target.board].chip.timing if target and target.speed else None
    return Step(apply(state.model, timing) if timing else None)


def apply(original: onnx.ModelProto, timing: Timing) -> Outcome:
    model, notes = original, []
    start = estimate(original, timing)
    time, unit = start.cost, start.unit
    for rule in RULES:
        if rule.name in timing.idle_rules:
            continue
        new, count = rule.rewrite(model, timing)
        margin = timing.cost(MARGIN * max(0, len(new.graph.node) - len(model.graph.node)))
        if count and (gain := time - (after := estimate(new, timing).cost)) > margin:
            notes.append(f"{count} x {rule.does} ({rule.name}): {gain:.3g} {unit} less")
            model, time = new, after
    if not notes:
        return Outcome(original, notes=("no rewrite would make it faster",))
    summary = f"{start.cost:.3g} to {time:.3g} {unit} a frame, as estimated"
    return Outcome(lower(model)[0], notes=(summary, *notes))
