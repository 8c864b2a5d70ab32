"""Sequences that only hand on tensors, as PyTorch exports `split`, `chunk` and `unbind`."""

import numpy as np
import onnx_ir as ir

from pipeline.stages.lower.rule import NoForm, Replacement, Rule, Site

_SOURCES = ("SplitToSequence", "SequenceConstruct")


def is_only_indexed(node: ir.Node) -> bool:
    """Whether it makes a sequence that nothing reads any more once each SequenceAt is rewritten."""
    if node.op_type not in _SOURCES or node.outputs[0].is_graph_output():
        return False
    return all(reader.op_type == "SequenceAt" for reader in node.outputs[0].consumers())


def _position(site: Site, count: int) -> int:
    if not -count <= (position := site.fixed(1, "position").item()) < count:
        raise NoForm(f"asks for tensor {position} of a sequence of {count}", "export the model again")
    return position % count


def _sequence_at(site: Site) -> Replacement:
    source = site.x.producer()
    if source is None or source.op_type not in _SOURCES:
        return None
    maker = site.at(source)
    if source.op_type == "SequenceConstruct":
        return site.op("Identity", maker.required(_position(site, len(source.inputs))))
    shape, lengths = maker.shape(), maker.setting(1, "lengths")
    axis = maker.attribute("axis", 0) % len(shape)
    if lengths is None or lengths.ndim == 0:
        bounds = [*range(0, shape[axis], 1 if lengths is None else lengths.item()), shape[axis]]
    else:
        bounds = [0, *np.cumsum(lengths).tolist()]
    position = _position(site, len(bounds) - 1)
    part = site.slice(maker.x, axis, bounds[position], bounds[position + 1])
    if lengths is None and not maker.attribute("keepdims", 1):
        return site.reshape(part, shape[:axis] + shape[axis + 1 :])
    return part


RULES = (
    Rule(
        "SequenceAt",
        _sequence_at,
        "becomes a Slice of the tensor that was split, or the tensor that was listed",
        "the toolkit's importer has no rule for sequences",
    ),
)
