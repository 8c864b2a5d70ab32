"""Which operators of opset 11 the toolkit can import."""

import onnx_ir as ir

from pipeline.opset.rule import NoForm

_NEVER = frozenset({"If", "Loop", "Scan", "NonMaxSuppression"})


def require_supported(node: ir.Node) -> None:
    if node.op_type in _NEVER:
        way_out = 'set outputs.cut to "auto" or to the tensors in front of it, so that it runs in tail.onnx'
        raise NoForm("is in no operator list of the toolkit", way_out, "documented")
