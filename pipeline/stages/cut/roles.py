"""What part a node plays: a learned layer, the finish of one, or decoding that belongs on the host."""

import numpy as np

from pipeline.stages.cut.wiring import Wiring

_LAYERS = frozenset({"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "Einsum", "LSTM", "GRU", "RNN"})
_FINISHES = frozenset(
    """BatchNormalization InstanceNormalization GroupNormalization LayerNormalization Relu LeakyRelu PRelu Elu
    Selu Gelu Mish HardSwish Clip Tanh MaxPool AveragePool GlobalAveragePool GlobalMaxPool ReduceMean Resize
    Upsample DepthToSpace Pad""".split()
)
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div"})
_GATES = frozenset({"Sigmoid", "HardSigmoid", "Tanh", "Softplus", "Erf", "Clip"})
_SELECTIONS = frozenset(
    """NonMaxSuppression TopK NonZero Compress Unique Where ScatterND ScatterElements Scatter Greater
    GreaterOrEqual Less LessOrEqual Equal If Loop Scan""".split()
)
_GATHERS = frozenset({"Gather", "GatherND", "GatherElements"})

RESHAPES = frozenset({"Reshape", "Transpose", "Flatten", "Squeeze", "Unsqueeze", "Identity"})
PARTINGS = frozenset({"Split", "Slice", "Gather"})

SELECTION = "selection"
NMS = "NMS"
DECODING = "decode arithmetic"


def is_layer(wiring: Wiring, at: int) -> bool:
    return wiring.nodes[at].op_type in _LAYERS and wiring.is_live(at) and not _is_formula(wiring, at)


def is_finish(wiring: Wiring, at: int) -> bool:
    """A bias, normalisation, activation, pool or residual sum: the NPU's work, though no layer follows."""
    node = wiring.nodes[at]
    if node.op_type not in _ARITHMETIC:
        return node.op_type in _FINISHES
    live = wiring.live_reads(at)
    if len(live) == 1:
        return wiring.op_of(live[0]) in _LAYERS | _FINISHES
    if node.op_type == "Mul":
        return _gates(wiring, *live) or _gates(wiring, *live[::-1])
    return node.op_type == "Add" and any(wiring.op_of(name) in _LAYERS | _FINISHES for name in live)


def trouble(wiring: Wiring, at: int) -> str | None:
    """Why a node behind the last layers should leave the NPU, if it should."""
    node = wiring.nodes[at]
    if node.op_type == "NonMaxSuppression" or "NMS" in node.op_type:  # runtimes have plug-ins of their own
        return NMS
    if node.op_type in _SELECTIONS or (node.op_type in _GATHERS and node.input[1] in wiring.live):
        return SELECTION
    if node.op_type in ("Exp", "Pow") or (node.op_type in _LAYERS and _is_formula(wiring, at)):
        return DECODING
    if node.op_type in _ARITHMETIC and _meets_a_grid(wiring, at):
        return DECODING
    return None


def holds_scores(wiring: Wiring, name: str) -> bool:
    """Whether a tensor is a Sigmoid's or Softmax's values, moved about."""
    return wiring.op_of(_source(wiring, name, RESHAPES | PARTINGS)) in ("Sigmoid", "Softmax")


def _source(wiring: Wiring, name: str, through: frozenset[str]) -> str:
    while wiring.op_of(name) in through:
        name = wiring.nodes[wiring.writer[name]].input[0]
    return name


def _is_formula(wiring: Wiring, at: int) -> bool:
    """A product whose weights nobody learned: the mean of a distribution (DFL), or a change of box format."""
    node = wiring.nodes[at]
    weight = wiring.shapes.get(node.input[1], ()) if len(node.input) > 1 else ()
    if not weight or node.input[1] in wiring.live:
        return False
    if sum(length != 1 for length in weight) == 1:
        return wiring.op_of(_source(wiring, node.input[0], RESHAPES)) == "Softmax"
    if node.op_type != "MatMul" or weight != (4, 4) or (values := wiring.constant(node.input[1])) is None:
        return False
    return bool(np.isin(np.abs(values), (0, 0.5, 1)).all())


def _gates(wiring: Wiring, value: str, gate: str) -> bool:
    """Whether `gate` is a function of `value` alone, as in SiLU, HardSwish, Mish and GELU."""
    for _ in range(4):
        if wiring.op_of(gate) not in _GATES | _ARITHMETIC:
            return False
        if (gate := wiring.live_reads(wiring.writer[gate])[0]) == value:
            return True
    return False


def _meets_a_grid(wiring: Wiring, at: int) -> bool:
    """Arithmetic with cell positions, strides, anchors or priors: more than one value, or one a channel."""
    fixed = [name for name in wiring.reads[at] if name not in wiring.live]
    if not fixed:
        return False
    shape, live = wiring.shapes.get(fixed[0]), wiring.live_reads(at)[0]
    if shape is None:
        return True
    varies = [axis - len(shape) for axis, length in enumerate(shape) if length != 1]
    if len(varies) != 1:
        return bool(varies)
    full = wiring.shapes.get(live, ())
    if len(full) == 4:  # channels come first, or last behind a Transpose or a MatMul
        return varies[0] != -3 and (varies[0] != -1 or wiring.op_of(live) not in ("Transpose", "MatMul"))
    return len(full) != 2 and wiring.op_of(live) not in _LAYERS
