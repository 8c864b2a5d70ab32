"""The shape of each layer of Acuity's JSON, which holds only input shapes and parameters."""

import graphlib
import itertools
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from pipeline.board.readers.listing import FixedShape, ImportedLayer, Unreadable
from pipeline.errors import quoted

Parameters = dict[str, Any]
ShapeRule = Callable[[Parameters, list[FixedShape]], list[FixedShape]]


class LayerEntry(BaseModel):
    name: str
    op: str
    parameters: Parameters = {}
    inputs: list[str]


def follow(entries: Mapping[str, LayerEntry]) -> tuple[ImportedLayer, ...]:
    """Each layer after those that it reads. Where no rule fits, the shape is None from there on."""
    sources = {lid: [link[1:].rpartition(":")[0] for link in entry.inputs] for lid, entry in entries.items()}
    if missing := [source for read in sources.values() for source in read if source not in entries]:
        raise Unreadable(f"it reads a layer {quoted(missing[0])} that it lacks; import the model again")
    try:
        order = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError:
        raise Unreadable("its layers form a loop, which prep cannot follow; use nbg_meta.json") from None
    known: dict[str, FixedShape] = {}
    for lid in order:
        for port, shape in enumerate(_shapes(entries[lid], known)):
            known[f"@{lid}:out{port}"] = shape
    return tuple(
        ImportedLayer(lid, entries[lid].name, entries[lid].op, known.get(f"@{lid}:out0")) for lid in order
    )


def _shapes(entry: LayerEntry, known: Mapping[str, FixedShape]) -> list[FixedShape]:
    try:
        shapes = _RULES[entry.op](entry.parameters, [known[link] for link in entry.inputs])
    except (LookupError, TypeError, ValueError, ArithmeticError):  # no rule, or not the form that it knows
        return []
    return shapes if all(type(length) is int and length > 0 for shape in shapes for length in shape) else []


def _with(shape: FixedShape, axis: int, length: int) -> FixedShape:
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def _declared(p: Parameters, _: list[FixedShape]) -> list[FixedShape]:
    batch, *rest = p["shape"]
    return [(batch or 1, *rest)]


def _windows(p: Parameters, shape: FixedShape) -> tuple[int, int]:
    """How often a kernel fits down and across."""
    _, height, width, _ = shape
    pads = p["pad"] if p.get("pad_method") == "padding_const" else [p["pad_h"]] * 2 + [p["pad_w"]] * 2
    rounded = math.ceil if p.get("round_type") == "ceil" else math.floor
    dilations = p.get("dilation", [1] * 4)[1:3]

    def along(length: int, letter: str, pad: int, dilation: int) -> int:
        kernel, stride = (int(p[f"ksize_{letter}"]) - 1) * int(dilation) + 1, p[f"stride_{letter}"]
        if p["padding"] == "SAME":
            return math.ceil(length / stride)
        return rounded((length + pad - kernel) / stride) + 1

    return along(height, "h", sum(pads[:2]), dilations[0]), along(width, "w", sum(pads[2:]), dilations[1])


def _reshape(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    target = [int(length) or shapes[0][axis] for axis, length in enumerate(p["shape"])]
    rest = math.prod(shapes[0]) // abs(math.prod(target))
    return [tuple(rest if length == -1 else length for length in target)]


def _slice(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    axes = zip(shapes[0], p["begin"], p["size"], strict=True)
    return [tuple(length - begin if size == -1 else size for length, begin, size in axes)]


def _pad(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    return [tuple(length + sum(pads) for length, pads in zip(shapes[0], p["padding_value"], strict=True))]


def _strided_slice(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    if p["slice_ellipsis_mask"] or p["slice_new_axis_mask"] or p["slice_shrink_axis_mask"]:
        return []

    def bound(which: str, axis: int) -> int | None:
        return None if p[f"slice_{which}_mask"] >> axis & 1 else p[f"slice_{which}"][axis]

    cuts = [
        slice(bound("begin", axis), bound("end", axis), step) for axis, step in enumerate(p["slice_strides"])
    ]
    return [tuple(len(range(length)[cut]) for length, cut in zip(shapes[0], cuts, strict=True))]


def _split(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    edges = [0, *p["slices"], shapes[0][p["dim"]]]
    return [_with(shapes[0], p["dim"], end - start) for start, end in itertools.pairwise(edges)]


def _reduce(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    axes = {axis % len(shapes[0]) for axis in p["axis_list"]}
    kept = [(axis, length) for axis, length in enumerate(shapes[0]) if p["keep_dims"] or axis not in axes]
    return [tuple(1 if axis in axes else length for axis, length in kept)]


def _gather(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    (shape, indices), axis = shapes, p["axis"] % len(shapes[0])
    return [] if p.get("batch_dims") else [shape[:axis] + indices + shape[axis + 1 :]]


def _matmul(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    a, b = shapes
    rows, columns = a[-1 if p["transpose_a"] else -2], b[-2 if p["transpose_b"] else -1]
    return [(*np.broadcast_shapes(a[:-2], b[:-2]), rows, columns)]


def _space_to_depth(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    (batch, height, width, channels), (down, across) = shapes[0], p["block_size"]
    return [(batch, height // down, width // across, channels * down * across)]


def _depth_to_space(p: Parameters, shapes: list[FixedShape]) -> list[FixedShape]:
    (batch, height, width, channels), block = shapes[0], int(p["block_size"])
    return [(batch, height * block, width * block, channels // block**2)]


_UNARY = """output relu relun leakyrelu prelu elu sigmoid hard_sigmoid swish hard_swish mish gelu tanh
    softrelu softmax log_softmax exp log sqrt rsqrt abs neg erf floor clipbyvalue cast dtype_converter dropout
    noop batchnormalize instancenormalize layernormalize l2normalize localresponsenormalization"""
_BROADCAST = "add subtract multiply divide real_div pow minimum maximum eltwise"

_RULES: dict[str, ShapeRule] = {
    **dict.fromkeys(_UNARY.split(), lambda _, shapes: [shapes[0]]),
    **dict.fromkeys(_BROADCAST.split(), lambda _, shapes: [np.broadcast_shapes(*shapes)]),
    "input": _declared,
    "variable": _declared,
    "convolution": lambda p, shapes: [(shapes[0][0], *_windows(p, shapes[0]), p["weights"])],
    "pooling": lambda p, shapes: [(shapes[0][0], *_windows(p, shapes[0]), shapes[0][3])],
    "deconvolution": lambda p, shapes: [(shapes[0][0], *p["output_shape"][1:])],
    "permute": lambda p, shapes: [tuple(shapes[0][axis] for axis in p["perm"])],
    "concat": lambda p, shapes: [_with(shapes[0], p["dim"], sum(shape[p["dim"]] for shape in shapes))],
    "reshape": _reshape,
    "slice": _slice,
    "pad": _pad,
    "stridedslice": _strided_slice,
    "split": _split,
    "gather": _gather,
    "matmul": _matmul,
    "space2depth": _space_to_depth,
    "depth2space": _depth_to_space,
    "squeeze": lambda p, shapes: _reduce(p | {"keep_dims": False}, shapes),
    "argmax": lambda p, shapes: _reduce({"axis_list": [p["axis"]], "keep_dims": False}, shapes),
    "tile": lambda p, shapes: [tuple(a * int(b) for a, b in zip(shapes[0], p["multiples"], strict=True))],
    "expand_broadcast": lambda p, shapes: [np.broadcast_shapes(shapes[0], tuple(p["shape"]))],
    "image_resize": lambda p, shapes: [(shapes[0][0], *p["new_size"], shapes[0][3])],
    "fullconnect": lambda p, shapes: [(*shapes[0][: p.get("axis", 1)], p["weights"])],
    **dict.fromkeys(("reducemean", "reducesum", "reducemax", "reducemin"), _reduce),
}
