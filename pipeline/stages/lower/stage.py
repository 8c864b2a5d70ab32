"""Brings the model to opset 11 and IR 6, in forms that the toolkit gets right, and checks its operators."""

import onnx

from pipeline.graph.ports import opset_of
from pipeline.stages.lower.convert import lower
from pipeline.stages.state import State, Step
from pipeline.targets.boards import IR_VERSION, OPSET
from pipeline.targets.layer_names import confused
from pipeline.verify.claims import Outcome


def run(state: State) -> Step:
    return Step(apply(state.model) if state.config.target else None)


def warn_of_names(state: State) -> Step:
    """Of names that the importer cannot tell apart, and that lowering may not change or the user gave later."""
    return Step(warnings=tuple(confused(state.model.graph)) if state.config.target else ())


def apply(model: onnx.ModelProto) -> Outcome:
    lowered, findings = lower(model)
    count = len({name for finding in findings for name in finding.nodes})
    start = "" if opset_of(model) == OPSET else f"{opset_of(model)} to "
    summary = f"opset {start}{OPSET}, IR {IR_VERSION}; {count} node{'' if count == 1 else 's'} rewritten"
    notes = [f"{len(found.nodes)} x {found.what} ({found.evidence}: {found.why})" for found in findings]
    return Outcome(lowered, notes=(summary, *notes))
