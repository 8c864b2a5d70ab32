"""Forms that the rules of Khadas's importer get wrong, or that none of its rules matches.

That importer was not run: its rule file was read. Each result is also right in both acuitylite versions.
"""

import math

import numpy as np

from pipeline.graph.nodes import constant_of
from pipeline.stages.lower.rule import LONGEST_MATRIX, NoForm, Replacement, Rule, Site


def _flatten_axis(site: Site) -> Replacement:
    axis = site.attribute("axis", 1)
    if axis == 1 or axis + site.rank() == 1:
        return None
    shape = site.shape()
    return site.reshape(site.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))


def _slice_axes(site: Site) -> Replacement:
    if site.input(3) or not site.input(4):
        return None
    axes = np.arange(site.shape(site.required(1))[0], dtype=site.fixed(1, "bounds").dtype)
    return site.again(*site.node.inputs[:3], axes, site.input(4))


def _backward_slice(site: Site) -> Replacement:
    if (steps := constant_of(site.input(4))) is None or (steps > 0).all():
        return None
    x = site.x
    for start, end, axis, step in zip(*(site.fixed(i, "bounds").tolist() for i in range(1, 5)), strict=True):
        length = site.shape()[axis]
        # ONNX moves a start before the first value onto it, where Python takes nothing.
        indices = np.arange(length)[max(start, -length) : end : step]
        if not indices.size:
            raise NoForm("makes an empty tensor", evidence="read")
        x = site.op("Gather", x, indices, axis=axis % site.rank())
    return x


def _vector_softmax(site: Site) -> Replacement:
    if site.rank() != 1:
        return None
    return site.reshape(site.again(site.reshape(site.x, (1, -1)), axis=1)[0], site.shape())


def _global_volume(site: Site) -> Replacement:
    if site.rank() <= 4:
        return None
    batch, channels, *lengths = site.shape()
    plane = site.reshape(site.x, (batch, channels, math.prod(lengths[:-1]), lengths[-1]))
    return site.reshape(site.again(plane)[0], (batch, channels, *[1] * len(lengths)))


def _not_as_xor(site: Site) -> Replacement:
    return site.op("Xor", site.x, np.array(True))


def _flat_gather(site: Site) -> Replacement:
    """Turns each index along the axis into a position in the flattened tensor."""
    shape, indices = site.shape(), site.required(1)
    axis = site.attribute("axis", 0) % len(shape)
    stride = math.prod(shape[axis + 1 :])
    coordinates = np.indices(site.shape(indices))
    coordinates[axis] = 0
    firsts = np.ravel_multi_index(tuple(coordinates), shape)
    flat = site.reshape(site.x, (-1,))
    if (fixed := constant_of(indices)) is not None:
        return site.op("Gather", flat, firsts + fixed % shape[axis] * stride, axis=0)
    kind = indices.dtype.numpy() if indices.dtype else np.int64
    along = site.op("Mod", indices, np.array(shape[axis], kind))  # an index may count from the end
    offsets = site.op("Mul", along, np.array(stride, kind))
    return site.op("Gather", flat, site.op("Add", offsets, firsts.astype(kind)), axis=0)


def _running_sum(site: Site) -> Replacement:
    if site.x.dtype is not None and not site.x.dtype.is_floating_point():
        raise NoForm("of integers has no rule in Khadas's importer", evidence="read")
    last = site.rank() - 1
    axis = site.fixed(1, "axis").item() % site.rank()
    if (length := site.shape()[axis]) > LONGEST_MATRIX:
        raise NoForm(
            f"of more than {LONGEST_MATRIX} values has no rule in Khadas's importer", evidence="read"
        )
    summed = np.triu(np.full((length, length), site.scalar(1)), site.attribute("exclusive", 0))
    moved = site.swap(site.x, axis, last)
    rows = site.reshape(moved, (-1, length))
    sums = site.op("MatMul", rows, summed.T if site.attribute("reverse") else summed)
    return site.swap(site.reshape(sums, site.shape(moved)), axis, last)


def _top_one(site: Site) -> Replacement:
    if site.fixed(1, "k").item() != 1:
        return None
    end = "Max" if site.attribute("largest", 1) else "Min"
    axis = site.attribute("axis", -1) % site.rank()
    value = site.op(f"Reduce{end}", site.x, axes=[axis], keepdims=1)
    index = site.node.outputs[1]
    if not (index.uses() or index.is_graph_output()):
        return value
    return [value, site.op("Unsqueeze", site.op(f"Arg{end}", site.x, axis=axis, keepdims=0), axes=[axis])]


_NO_RULE = "Khadas's importer has no rule for it"

RULES = (
    Rule(
        "Flatten",
        _flatten_axis,
        "at another axis than 1 becomes Reshape",
        "Khadas's importer flattens at axis 1 whatever it says",
        "read",
    ),
    Rule("Slice", _slice_axes, "with steps gets its default axes spelled out", _NO_RULE, "read"),
    Rule(
        "Slice",
        _backward_slice,
        "with a negative step becomes Gather",
        "Khadas's importer lacks the end mask with which later ones reach the first value",
        "read",
    ),
    Rule("Softmax LogSoftmax", _vector_softmax, "of a vector works on one row", _NO_RULE, "read"),
    Rule("GlobalAveragePool GlobalMaxPool", _global_volume, "of a volume becomes 2-D", _NO_RULE, "read"),
    Rule("Not", _not_as_xor, "becomes Xor with true", _NO_RULE, "read"),
    Rule("GatherElements", _flat_gather, "becomes a Gather from the flattened tensor", _NO_RULE, "read"),
    Rule("CumSum", _running_sum, "becomes a MatMul with a triangle of ones", _NO_RULE, "read"),
    Rule("TopK", _top_one, "of one value becomes a reduction, and ArgMax or ArgMin", _NO_RULE, "read"),
)
