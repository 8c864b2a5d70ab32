"""Brings the model to opset 11 and IR 6, in forms that the toolkit gets right, and checks its operators."""

from dataclasses import replace

import onnx
import onnx_ir as ir

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import opset_of
from pipeline.graph.shapes import with_shapes
from pipeline.graph.view import MEASURES
from pipeline.stages.lower.rule import FOLDS
from pipeline.stages.lower.walk import Finding, Walk
from pipeline.stages.state import State, Step
from pipeline.targets.acuity import IR_VERSION, OPSET
from pipeline.targets.layer_names import confused, keep_apart
from pipeline.verify.claims import Outcome

_SHOWN = 5  # kinds of refusal in one message
_ALIKE_NAMES = Finding(
    action="rewrite",
    op="",
    predicate="a tensor gets a number after its name, which differs from another only in special characters",
    why="acuitylite 6.57.1 makes the two equal, and fails",
    rule="alike-names",
)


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


def lower(model: onnx.ModelProto) -> tuple[onnx.ModelProto, tuple[Finding, ...]]:
    """The equal model for the toolkit, its nodes named after their first outputs, and what was rewritten."""
    walk = Walk(model, for_toolkit=True)
    _visit_or_refuse(walk, list(walk.draft.graph))
    walk.draft.model.opset_imports.clear()
    walk.draft.model.opset_imports[""] = OPSET
    lowered = walk.draft.finish()
    _keep_to_ir_6(lowered)
    numbered = tuple(keep_apart(lowered.graph))
    for node in lowered.graph.node:
        node.name = next(filter(None, node.output))
    return lowered, (*walk.findings, replace(_ALIKE_NAMES, nodes=numbered)) if numbered else walk.findings


def raise_to_11(model: onnx.ModelProto) -> onnx.ModelProto:
    """The equal model in opset 11. One in that opset or a later one is returned as it is."""
    if opset_of(model) >= OPSET:
        return model
    walk = Walk(model, for_toolkit=False)
    _visit_or_refuse(walk, list(walk.draft.graph.all_nodes()))
    walk.draft.model.opset_imports[""] = OPSET
    walk.draft.model.ir_version = max(model.ir_version, IR_VERSION)
    return walk.draft.finish()


def findings(model: onnx.ModelProto) -> tuple[Finding, ...]:
    """What lowering would rewrite or refuse, in any model. Arithmetic that folds away first is left out."""
    try:
        walk = Walk(with_shapes(model), for_toolkit=True)
    except (ValueError, RuntimeError, onnx.checker.ValidationError) as error:
        return (Finding("refuse", "", f"the graph is damaged ({error})", "export the model again"),)
    for node in list(walk.draft.graph):
        inputs = [value for value in node.inputs if value is not None]
        fixed = all(value.meta.get(FOLDS) or value.const_value is not None for value in inputs)
        if node.op_type == "If" and fixed:
            continue  # it gives way to one of its branches
        if node.op_type in ("Constant", *MEASURES) or (fixed and node.op_type not in ("Loop", "Scan")):
            for output in node.outputs:
                output.meta[FOLDS] = True
                if node.op_type == "Identity" and inputs:  # how PyTorch shares equal weights
                    output.const_value = inputs[0].const_value
        else:
            walk.visit(node)
    return walk.findings


def _visit_or_refuse(walk: Walk, nodes: list[ir.Node]) -> None:
    for node in nodes:
        walk.visit(node)
    lines = []
    for finding in walk.findings:
        if finding.action != "rewrite":
            others = f" (and {len(finding.nodes) - 1} more)" if len(finding.nodes) > 1 else ""
            subject = f"{finding.op} {quoted(finding.nodes[0])}{others}"
            lines.append(f"{subject}: {finding.predicate} ({finding.evidence}); {finding.why}")
    if lines:
        rest = [f"and {len(lines) - _SHOWN} more, which prep inspect lists"] if len(lines) > _SHOWN else []
        raise Refused("\n".join(lines[:_SHOWN] + rest))


def _keep_to_ir_6(model: onnx.ModelProto) -> None:
    """Drops, in place, the fields that later IR versions added. None of them bears on the values."""
    model.ir_version = IR_VERSION
    for field in ("functions", "training_info", "configuration"):
        model.ClearField(field)
    graph = model.graph
    for item in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output, *graph.value_info):
        item.ClearField("metadata_props")
    for node in graph.node:
        for field in ("overload", "device_configurations", "domain"):
            node.ClearField(field)
