"""Brings the model to opset 11 and IR 6, in forms that the toolkit gets right, and checks its operators."""

import onnx

from pipeline.graph.ports import opset_of
from pipeline.stages.lower import lower
from pipeline.targets.boards import IR_VERSION, OPSET
from pipeline.verify.claims import Outcome


def apply(model: onnx.ModelProto) -> Outcome:
    lowered, findings = lower(model)
    count = len({name for finding in findings for name in finding.nodes})
    start = "" if opset_of(model) == OPSET else f"{opset_of(model)} to "
    summary = f"opset {start}{OPSET}, IR {IR_VERSION}; {count} node{'' if count == 1 else 's'} rewritten"
    notes = [f"{len(found.nodes)} x {found.what} ({found.evidence}: {found.why})" for found in findings]
    return Outcome(lowered, notes=(summary, *notes))
