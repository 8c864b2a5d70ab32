"""Compares two models that rank their values, where the last bit of a near tie can swap whole rows.

The old model is made to rank the new model's values. Two things must then hold within the usual limit: those
values are its own, and it gives the new model's outputs. So a fault in front of the ranking or behind it shows.
"""

import copy
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx

from pipeline.graph.ports import written
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.verify.measure import Meter, Worst

_RANKING = frozenset(
    "ArgMax ArgMin Equal Greater GreaterOrEqual Less LessOrEqual NonMaxSuppression TopK".split()
)


def worst_apart_from_ties(
    old: onnx.ModelProto, parts: Sequence[onnx.ModelProto], pairs: Sequence[tuple[Tensors, Tensors]]
) -> Worst | None:
    """`parts` are the new model and its tail. None where the two models rank no tensor of one name."""
    shared = set(written(old.graph)) & {name for part in parts for name in written(part.graph)}
    read = {name for node in old.graph.node if node.op_type in _RANKING for name in node.input} & shared
    if not read:
        return None
    with suppress(DoesNotRun):
        sessions = [Session(part, sorted(read.intersection(written(part.graph)))) for part in parts]
        meter, outputs = None, [port.name for port in parts[-1].graph.output]
        for old_inputs, values in pairs:
            for session in sessions:
                values = values | session(values)
            ranked = {name: values[name] for name in sorted(read) if values[name].dtype == np.float32}
            meter = meter or Meter(_ranking_given(old, list(ranked)))
            given = {_given(name): value for name, value in ranked.items()}
            meter.add(old_inputs | given, [*(values[name] for name in outputs), *ranked.values()])
        return meter.worst() if meter else None
    return None


def _given(name: str) -> str:
    return f"{name}\n given"


def _ranking_given(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    """Its ranking nodes read further inputs in place of these tensors, which become further outputs."""
    model = copy.deepcopy(model)
    for node in model.graph.node:
        if node.op_type in _RANKING:
            node.input[:] = [_given(name) if name in names else name for name in node.input]
    for name in names:
        own = f"{name}\n own"
        model.graph.node.append(onnx.helper.make_node("Identity", [name], [own], own))
        model.graph.input.append(
            onnx.helper.make_tensor_value_info(_given(name), onnx.TensorProto.FLOAT, None)
        )
        model.graph.output.append(onnx.helper.make_tensor_value_info(own, onnx.TensorProto.FLOAT, None))
    return model
