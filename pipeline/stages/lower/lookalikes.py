"""Chains that an importer fuses into one layer by their operators, without reading their constants.

Most hold the Add of a constant. A Sub of the negated constant is exactly equal, and matches no pattern.
A chain that really is the fused layer stays, and is quantized once instead of at every step.
"""

import math

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, constant_of, input_of
from pipeline.stages.lower.batch_norm import merges_wrongly
from pipeline.stages.lower.entry import PASS_RANGE_BACK
from pipeline.stages.lower.rule import Replacement, Rule, Site, computed_inputs


def _behind(node: ir.Node, *ops: str) -> list[ir.Node]:
    """The producers of a node's computed input, nearest first, if they are of these operators."""
    chain = []
    for op in ops:
        source = next((value.producer() for value in computed_inputs(node)), None)
        if source is None or source.op_type != op:
            return []
        chain.append(node := source)
    return chain


def _ahead(node: ir.Node, *ops: str) -> list[ir.Node]:
    chain = []
    for op in ops:
        reader = next((other for other in node.outputs[0].consumers() if other.op_type == op), None)
        if reader is None:
            return []
        chain.append(node := reader)
    return chain


def _constants(*nodes: ir.Node) -> list[np.ndarray]:
    return [array for node in nodes for value in node.inputs if (array := constant_of(value)) is not None]


def _differ(constants: list[np.ndarray], expected: tuple[float, ...]) -> bool:
    """Whether there are as many constants as the fused layer has, but other ones."""
    if len(constants) != len(expected):
        return False
    pairs = zip(constants, expected, strict=True)
    return not all(got.size == 1 and math.isclose(got.item(), want, rel_tol=1e-3) for got, want in pairs)


def by_channel(constant: np.ndarray, rank: int) -> bool:
    """Whether a constant varies along nothing but axis 1 of a tensor of this rank."""
    shape = (1,) * (rank - constant.ndim) + constant.shape
    return len(shape) == rank > 1 and shape[1] == constant.size


def _false_bias(site: Site) -> bool:
    for op in ("Conv", "ConvTranspose"):
        if (chain := _behind(site.node, op)) and not input_of(chain[0], 2):
            return not by_channel(_constants(site.node)[0], site.rank(chain[0].outputs[0]))
    if (chain := _behind(site.node, "MatMul")) and site.rank(chain[0].outputs[0]) == 2:
        return _constants(site.node)[0].shape[:-1] not in ((), (1,))
    return False


def _needed_elsewhere(*inner: ir.Node) -> bool:
    """Whether the model needs a tensor from inside a chain, which the fused layer does not give."""
    return any(len(node.outputs[0].uses()) > 1 or node.outputs[0].is_graph_output() for node in inner)


def _false_dense(site: Site) -> bool:
    """The fused layer drops a Reshape in front of it, and takes the first axis of its input for the rows."""
    if (
        not (chain := _behind(site.node, "MatMul"))
        or not _constants(*chain)
        or site.rank(chain[0].outputs[0]) != 2
    ):
        return False
    reshapes = _behind(chain[0], "Reshape")
    if _needed_elsewhere(*chain, *reshapes):
        return True
    return any(site.at(node).shape()[:1] != site.shape(node.outputs[0])[:1] for node in reshapes)


def _lost_tensor(add: ir.Node) -> bool:
    if (chain := _behind(add, "ConvTranspose")) and not input_of(chain[0], 2):
        return _needed_elsewhere(*chain)
    chain = _ahead(add, "Clip", "Mul", "Div")
    return bool(chain) and _needed_elsewhere(add, *chain[:2])


def _lost_shift(add: ir.Node) -> bool:
    return bool(_behind(add, "Mul")) and any(map(merges_wrongly, add.outputs[0].consumers()))


def _inexact_affine(add: ir.Node) -> ir.Node | None:
    """The Mul by a constant in front of it, if the importers would make the two a BatchNormalization.

    They give that layer a variance of 1 and an epsilon of 0.0001, so its gain is 0.005% too small.
    """
    if not (chain := _behind(add, "Mul")) or _needed_elsewhere(mul := chain[0]):
        return None
    if _is_norm(mul):
        return None
    constants = _constants(mul, add)
    is_vector = all(
        array.dtype.kind == "f" and array.size == max(array.shape, default=1) for array in constants
    )
    return mul if len(constants) == 2 and len(_constants(add)) == 1 and is_vector else None


def _is_norm(mul: ir.Node) -> bool:
    """Whether it is the scale of a layer norm or a group norm, which the importers have layers for."""
    if _behind(mul, "Reshape", "InstanceNormalization"):
        return True
    chain = _behind(mul, "Div", "Sub")
    mean = chain[1].inputs[1] if chain else None
    return mean is not None and (source := mean.producer()) is not None and source.op_type == "ReduceMean"


def _fits_batch_norm(site: Site, mul: ir.Node) -> bool:
    """Whether both work by channel on a feature map. The model's input keeps its Mul: see `entry`."""
    x = origin = computed_inputs(mul)[0]
    while (source := origin.producer()) and source.op_type in PASS_RANGE_BACK and computed_inputs(source):
        origin = computed_inputs(source)[0]
    if origin.is_graph_input() or site.rank(x) != 4 or site.rank(site.node.outputs[0]) != 4:
        return False
    channels = site.shape(x)[1]
    return all(
        array.size == 1 or (by_channel(array, 4) and array.size == channels)
        for array in _constants(mul, site.node)
    )


def _exact_affine(site: Site) -> Replacement:
    if (mul := _inexact_affine(site.node)) is None:
        return None
    gain, offset = _constants(mul, site.node)
    if not _fits_batch_norm(site, mul):
        return site.op("Sub", mul.outputs[0], -offset)
    x = computed_inputs(mul)[0]
    ones, epsilon = np.ones(site.shape(x)[1], gain.dtype), 2.0**-16  # with the variance, exactly 1
    statistics = (ones * gain.ravel(), ones * offset.ravel(), ones * 0, ones - epsilon)
    return site.op("BatchNormalization", x, *statistics, epsilon=epsilon)


def _false_hard_swish(add: ir.Node) -> bool:
    chain = _ahead(add, "Clip", "Mul", "Div") or _ahead(add, "Clip", "Div", "Mul")
    return bool(chain) and _differ(_constants(add, *chain), (3, 0, 6, 6))


def _false_gelu(add: ir.Node) -> bool:
    if not (after := _ahead(add, "Mul", "Mul")):
        return False
    forms = {
        ("Erf", "Div"): math.sqrt(2),
        ("Erf", "Mul"): math.sqrt(0.5),
        ("Tanh", "Mul"): math.sqrt(2 / math.pi),
    }
    for ops, scale in forms.items():
        if before := _behind(add, *ops):
            # Only acuitylite 6.57.1 fuses the form with Tanh, and only if the gate is halved first.
            fused_by_one = ops[0] == "Tanh" and bool(_constants(after[0]))
            return fused_by_one or _differ(_constants(*before, add, *after), (scale, 1, 0.5))
    return False


def _false_mish(add: ir.Node) -> bool:
    return bool(_behind(add, "Exp") and _ahead(add, "Log", "Tanh", "Mul")) and _differ(_constants(add), (1,))


def _reduced(site: Site, reduction: ir.Node) -> list[int]:
    rank = site.rank(reduction.inputs[0])
    return sorted(axis % rank for axis in attribute(reduction, "axes", range(rank)))


def _false_layer_norm(site: Site) -> bool:
    """The fused layer works on the last axes, and has a weight and a bias for each place along them."""
    if not (chain := _behind(site.node, "Mul", "Div", "Sub")) or (mean := chain[-1].inputs[1]) is None:
        return False
    if (source := mean.producer()) is None or source.op_type != "ReduceMean":
        return False
    axes, rank = _reduced(site, source), site.rank(mean)
    if 0 in axes or axes != list(range(rank - len(axes), rank)):
        return True
    return any(array.ndim > len(axes) for array in _constants(site.node, chain[0]))


def _norm_over_batch(site: Site) -> bool:
    """Says whether this adds the epsilon of a norm that takes in the batch axis, as TensorFlow's of all axes does."""
    chain = _behind(site.node, "ReduceMean", "Pow", "Sub")
    return bool(chain) and 0 in _reduced(site, chain[0])


def _false_softmax(site: Site) -> bool:
    """A softmax written out, but less the maximum over other axes than those of its sum."""
    if not (chain := _behind(site.node, "Exp", "Sub")):
        return False
    total, peak = (value and value.producer() for value in (site.input(1), chain[1].inputs[1]))
    if not (total and peak and (total.op_type, peak.op_type) == ("ReduceSum", "ReduceMax")):
        return False
    return _reduced(site, total) != _reduced(site, peak)


def _div_as_mul(site: Site) -> Replacement:
    if not _false_softmax(site):
        return None
    return site.op("Mul", site.x, site.op("Reciprocal", site.input(1)))


def _add_as_sub(site: Site) -> Replacement:
    add = site.node
    if len(constants := _constants(add)) != 1 or constants[0].dtype.kind != "f":
        return None
    if not (
        _false_bias(site)
        or _behind(add, "Mul", "BatchNormalization")
        or _false_hard_swish(add)
        or _false_gelu(add)
        or _false_mish(add)
        or _false_dense(site)
        or _lost_tensor(add)
        or _lost_shift(add)
        or _false_layer_norm(site)
        or _norm_over_batch(site)
    ):
        return None
    return site.op("Sub", computed_inputs(add)[0], -constants[0])


RULES = (
    Rule(
        "Add",
        _add_as_sub,
        "of a constant becomes Sub, in a chain that only looks like a fused layer",
        "the importers take the chain for a bias, a norm, a hard swish, a Gelu or a Mish",
    ),
    Rule(
        "Add",
        _exact_affine,
        "of a constant becomes Sub, or one BatchNormalization with the Mul by a constant before it",
        "the importers merge the two with an epsilon that changes the result",
    ),
    Rule(
        "Div",
        _div_as_mul,
        "becomes Reciprocal and Mul, in a chain that only looks like a fused layer",
        "acuitylite 6.57.1 takes the chain for a softmax",
    ),
)
