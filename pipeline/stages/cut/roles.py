"""What part a node plays: a learned layer, the finish of one, or decoding that belongs on the host."""

from enum import Enum

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import input_names, reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.view import View

_LAYERS = ops_with(Trait.WEIGHTED)
_FINISHES = (ops_with(Trait.NORMALISES | Trait.POOLS | Trait.RESAMPLES) - {"LpPool"}).union(
    "Relu LeakyRelu PRelu Elu Selu Gelu Mish HardSwish Clip Tanh ReduceMean DepthToSpace Pad".split()
)
_ARITHMETIC = ops_with(Trait.ARITHMETIC)
_GATES = frozenset({"Sigmoid", "HardSigmoid", "Tanh", "Softplus", "Erf", "Clip"})
_SELECTIONS = ops_with(Trait.SELECTS)
_GATHERS = ops_with(Trait.GATHERS)

REARRANGES = (ops_with(Trait.RESHAPES) - {"Dropout"}) | {"Transpose"}
PARTINGS = ops_with(Trait.PARTS)


class Reason(Enum):
    """Why a node should leave the NPU. Each value is its words in the stage's summary."""

    NMS = "NMS"
    SELECTION = "selection"
    DECODING = "decode arithmetic"
    JOIN = "the join of unlike ranges"
    SLOW = "the last layers that are slow on the NPU"


def is_layer(view: View, node: ir.Node) -> bool:
    return node.op_type in _LAYERS and view.is_live(node) and not _is_formula(view, node)


def is_finish(view: View, node: ir.Node) -> bool:
    """A bias, normalisation, activation, pool or residual sum: the NPU's work, though no layer follows."""
    if node.op_type not in _ARITHMETIC:
        return node.op_type in _FINISHES
    live = view.live_reads(node)
    if len(live) == 1:
        return view.op_of(live[0]) in _LAYERS | _FINISHES
    if node.op_type == "Mul":
        return _gates(view, *live) or _gates(view, *live[::-1])
    return node.op_type == "Add" and any(view.op_of(name) in _LAYERS | _FINISHES for name in live)


def reason_to_cut(view: View, node: ir.Node) -> Reason | None:
    """Why a node behind the last layers should leave the NPU, if it should."""
    if node.op_type == "NonMaxSuppression" or "NMS" in node.op_type:  # runtimes have plug-ins of their own
        return Reason.NMS
    if node.op_type in _SELECTIONS or (node.op_type in _GATHERS and input_names(node)[1] in view.live):
        return Reason.SELECTION
    formula = node.op_type in ("Exp", "Pow") or (node.op_type in _LAYERS and _is_formula(view, node))
    if formula or (node.op_type in _ARITHMETIC and _meets_a_grid(view, node)):
        return Reason.DECODING
    return None


def holds_scores(view: View, name: str) -> bool:
    """Whether a tensor is a Sigmoid's or Softmax's values, moved about."""
    return view.op_of(view.origin(name, REARRANGES | PARTINGS)) in ("Sigmoid", "Softmax")


def _is_formula(view: View, node: ir.Node) -> bool:
    """A product whose weights nobody learned: the mean of a distribution (DFL), or a change of box format."""
    weight = view.shapes.get(input_names(node)[1], ()) if len(node.inputs) > 1 else ()
    if not weight or input_names(node)[1] in view.live:
        return False
    if sum(length != 1 for length in weight) == 1:
        return view.op_of(view.origin(input_names(node)[0], REARRANGES)) == "Softmax"
    if (
        node.op_type != "MatMul"
        or weight != (4, 4)
        or (values := view.constant(input_names(node)[1])) is None
    ):
        return False
    return bool(np.isin(np.abs(values), (0, 0.5, 1)).all())


def _gates(view: View, value: str, gate: str) -> bool:
    """Whether `gate` is a function of `value` alone, as in SiLU, HardSwish, Mish and GELU."""
    for _ in range(4):
        node = view.producer(gate)
        if node is None or node.op_type not in _GATES | _ARITHMETIC:
            return False
        if (gate := view.live_reads(node)[0]) == value:
            return True
    return False


def _meets_a_grid(view: View, node: ir.Node) -> bool:
    """Arithmetic with cell positions, strides, anchors or priors: more than one value, or one a channel."""
    fixed = [name for name in reads(node) if name not in view.live]
    if not fixed:
        return False
    shape, live = view.shapes.get(fixed[0]), view.live_reads(node)[0]
    if shape is None:
        return True
    varies = [axis - len(shape) for axis, length in enumerate(shape) if length != 1]
    if len(varies) != 1:
        return bool(varies)
    full = view.shapes.get(live, ())
    if len(full) == 4:  # channels come first, or last behind a Transpose or a MatMul
        return varies[0] != -3 and (varies[0] != -1 or view.op_of(live) not in ("Transpose", "MatMul"))
    return len(full) != 2 and view.op_of(live) not in _LAYERS
