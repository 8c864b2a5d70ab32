"""Computes beforehand what does not depend on the picture.

- Constant nodes, the Shape or Size of a tensor of fixed shape, and all that follows from them become weights.
- An If whose condition is known becomes its branch.
- An Identity, a Dropout or a Cast to the same type goes.

It fuses nothing and keeps every other tensor's name, because cuts, renames and ranges refer to those.
"""

import math
from collections import Counter
from collections.abc import Collection

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute, constant_of
from pipeline.graph.ports import opset_of
from pipeline.graph.runtime import run_nodes
from pipeline.graph.view import MEASURES
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome

_NEVER_CONSTANT = (
    "Random",
    "Multinomial",
    "Bernoulli",
    "Dropout",
    "If",
    "Loop",
    "Scan",
    "Sequence",
    "Optional",
)
_NO_OPS = ("Identity", "Dropout", "Cast")
_LARGEST = 50_000_000  # values in a folded tensor; a larger one would swell the file


def run(state: State) -> Step:
    cut = state.config.outputs.cut
    return Step(apply(state.model, {*(cut if isinstance(cut, list) else ()), *state.config.rename}))


def apply(model: onnx.ModelProto, keep: Collection[str] = ()) -> Outcome:
    """`keep` holds the names of tensors that later stages will ask for."""
    before = Counter(node.op_type for node in model.graph.node)
    again = _may_fold(model.graph)
    while again:
        draft = Draft(model)
        folded = _fold_constants(draft, opset_of(model)) + _drop_no_ops(draft, keep)
        again = _take_known_branches(draft)
        if folded or again:
            model = draft.finish()
    gone = before - Counter(node.op_type for node in model.graph.node)
    kinds = ", ".join(op for op, _ in gone.most_common(3)) + (", ..." if len(gone) > 3 else "")
    return Outcome(model, notes=(f"{gone.total()} nodes: {kinds}",) if gone else ())


def _may_fold(graph: onnx.GraphProto) -> bool:
    """A quick look, which spares a simplified model the cost of a draft."""
    weights = {"", *(weight.name for weight in graph.initializer)}
    return any(node.op_type in (*MEASURES, *_NO_OPS) or weights.issuperset(node.input) for node in graph.node)


def _lengths(value: ir.Value | None) -> tuple[int, ...] | None:
    shape = None if value is None else value.shape
    return shape.numpy() if shape is not None and shape.is_static() else None


def _fold_constants(draft: Draft, opset: int) -> int:
    known: set[ir.Value | None] = {None, *draft.graph.initializers.values()}
    steps: dict[ir.Node, None] = {}
    measured = 0
    for node in list(draft.graph):
        if any(output.is_graph_output() for output in node.outputs):
            continue
        if node.op_type in MEASURES and (lengths := _lengths(node.inputs[0])) is not None:
            window = slice(attribute(node, "start"), attribute(node, "end"))
            answer = lengths[window] if node.op_type == "Shape" else math.prod(lengths)
            known.add(_make_weight(draft, node.outputs[0], np.array(answer, np.int64)))
            measured += 1
        elif known.issuperset(node.inputs) and _computable(node):
            steps[node] = None
            known.update(node.outputs)
    needed = [
        output
        for node in steps
        for output in node.outputs
        if any(reader not in steps for reader in output.consumers())
    ]
    if needed:
        read = (value for node in steps for value in node.inputs if value is not None)
        weights = {
            str(value.name): value.const_value.numpy() for value in read if value.const_value is not None
        }
        values = run_nodes(steps, opset, weights, [str(output.name) for output in needed])
        for output in needed:
            _make_weight(draft, output, values[str(output.name)])
    return measured + len(steps)


def _computable(node: ir.Node) -> bool:
    if node.domain or any(word in node.op_type for word in _NEVER_CONSTANT):
        return False
    return all(math.prod(_lengths(output) or ()) <= _LARGEST for output in node.outputs)


def _make_weight(draft: Draft, computed: ir.Value, value: np.ndarray) -> ir.Value:
    weight = draft.constant("folded", value)
    draft.replace(computed, weight)
    return weight


def _drop_no_ops(draft: Draft, keep: Collection[str]) -> int:
    dropped = 0
    for node in draft.graph:
        if node.op_type not in _NO_OPS:
            continue
        source, output = node.inputs[0], node.outputs[0]
        if source is None or not (output.uses() or output.is_graph_output()):
            continue
        if node.op_type == "Cast" and attribute(node, "to") != source.dtype:
            continue
        if node.op_type == "Dropout" and len(node.inputs) > 2:  # it may be training
            continue
        if not output.is_graph_output() and output.name not in keep:
            output.replace_all_uses_with(source)
        elif source.producer() and not source.is_graph_output() and source.name not in keep:
            draft.replace(output, source)
        else:
            continue
        dropped += 1
    return dropped


def _take_known_branches(draft: Draft) -> bool:
    taken = False
    for node in list(draft.graph):
        if node.op_type != "If" or (condition := constant_of(node.inputs[0])) is None:
            continue
        branch = attribute(node, "then_branch" if condition.item() else "else_branch")
        results = list(branch.outputs)
        branch.outputs.clear()
        for weight in list(branch.initializers.values()):
            del branch.initializers[weight.name]
            weight.name = draft.fresh(weight.name)
            draft.graph.register_initializer(weight)
        for inner in list(branch):
            branch.remove(inner)
            draft.graph.append(inner)
            for value in inner.outputs:  # another If's branch may use the same names
                value.name = value.name and draft.fresh(value.name)
        for output, result in zip(node.outputs, results, strict=True):
            draft.replace(output, draft.op("Identity", [result], "branch"))
        taken = True
    return taken
