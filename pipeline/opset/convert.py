"""Whole models: lowering one, raising one, and saying what lowering would do."""

import onnx
import onnx_ir as ir

from pipeline.errors import Refused, quoted
from pipeline.graph.edit import constant_of
from pipeline.graph.infer import with_shapes
from pipeline.graph.ports import opset_of
from pipeline.opset.walk import Finding, Walk
from pipeline.target import IR_VERSION, OPSET

_SHOWN = 5  # kinds of refusal in one message


def lower(model: onnx.ModelProto) -> tuple[onnx.ModelProto, tuple[Finding, ...]]:
    """The equal model for the toolkit, its nodes named after their first outputs, and what was rewritten."""
    walk = Walk(model, for_toolkit=True)
    for node in list(walk.draft.graph):
        walk.visit(node)
    _refuse_if_stuck(walk)
    for node in walk.draft.graph:
        node.name = next(output.name for output in node.outputs if output.name)
    walk.draft.model.opset_imports.clear()
    walk.draft.model.opset_imports[""] = OPSET
    lowered = walk.draft.finish()
    _keep_to_ir_6(lowered)
    return lowered, walk.findings


def raise_to_11(model: onnx.ModelProto) -> onnx.ModelProto:
    """The equal model in opset 11. One in that opset or a later one is returned as it is."""
    if opset_of(model) >= OPSET:
        return model
    walk = Walk(model, for_toolkit=False)
    for node in list(walk.draft.graph.all_nodes()):
        walk.visit(node)
    _refuse_if_stuck(walk)
    walk.draft.model.opset_imports.pop("ai.onnx", None)
    walk.draft.model.opset_imports[""] = OPSET
    walk.draft.model.ir_version = max(model.ir_version, IR_VERSION)
    return walk.draft.finish()


def findings(model: onnx.ModelProto) -> tuple[Finding, ...]:
    """What lowering would rewrite or refuse, in any model. Arithmetic that folds away first is left out."""
    walk = Walk(with_shapes(model), for_toolkit=True)
    folds: set[ir.Value] = set()
    for node in list(walk.draft.graph):
        inputs = [value for value in node.inputs if value is not None]
        fixed = all(value in folds or constant_of(value) is not None for value in inputs)
        if node.op_type in ("Shape", "Size") or (fixed and inputs):
            folds.update(node.outputs)
        else:
            walk.visit(node)
    return walk.findings


def _refuse_if_stuck(walk: Walk) -> None:
    lines = []
    for finding in walk.findings:
        if finding.action != "rewrite":
            others = f" (and {len(finding.nodes) - 1} more)" if len(finding.nodes) > 1 else ""
            problem = finding.what.removeprefix(f"{finding.op} ")
            subject = f"{finding.op} {quoted(finding.nodes[0])}{others}"
            lines.append(f"{subject}: {problem} ({finding.evidence}); {finding.why}")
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
