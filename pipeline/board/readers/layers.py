"""The shape of each layer of Acuity's JSON, which holds only input shapes and parameters."""

import graphlib
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from pydantic import BaseModel

from pipeline.board.readers.listing import Layer, Unreadable
from pipeline.errors import quoted

Shape = tuple[int, ...]
Parameters = dict[str, Any]
Rule = Callable[[Parameters, list[Shape]], list[Shape]]


class Entry(BaseModel):
    name: str
    op: str
    parameters: Parameters = {}
    inputs: list[str]


def follow(entries: Mapping[str, Entry]) -> tuple[Layer, ...]:
    """Each layer after those that it reads. Where no rule fits, the shape is None from there on."""
    sources = {lid: [link[1:].rpartition(":")[0] for link in entry.inputs] for lid, entry in entries.items()}
    if missing := [source for read in sources.values() for source in read if source not in entries]:
        raise Unreadable(f"it reads a layer {quoted(missing[0])} that it lacks; import the model again")
    try:
        order = list(graphlib.TopologicalSorter(sources).static_order())
    except graphlib.CycleError:
        raise Unreadable("its layers form a loop, which prep cannot follow; use nbg_meta.json") from None
    known: dict[str, Shape] = {}
    for lid in order:
        for port, shape in enumerate(_shapes(entries[lid], known)):
            known[f"@{lid}:out{port}"] = shape
    return tuple(Layer(lid, entries[lid].name, entries[lid].op, known.get(f"@{lid}:out0")) for lid in order)


def _shapes(entry: Entry, known: Mapping[str, Shape]) -> list[Shape]:
    try:
        shapes = _RULES[entry.op](entry.parameters, [known[link] for link in entry.inputs])
    except (LookupError, TypeError, ValueError, ArithmeticError):  # no rule, or not the form that it knows
        return []
    return shapes if all(type(length) is int and length > 0 for shape in shapes for length in shape) else []


def _with(shape: Shape, axis: int, length: int) -> Shape:
    lengths = list(shape)
    lengths[axis] = length
    return tuple(lengths)


def _declared(p: Parameters, _: list[Shape]) -> list[Shape]:
    batch, *rest = p["shape"]
    return [(batch or 1, *rest)]


def _windows(p: Parameters, shape: Shape) -> tuple[int, int]:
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


def _reshape(p: Parameters, shapes: list[Shape]) -> list[Shape]:
    target = [int(length) or shapes[0][axis] for axis, length in enumerate(p["shape"])]
    rest = math.prod(shapes[0]) // abs(math.prod(target))
    return [tuple(rest if length == -1 else length for length in target)]


def _slice(p: Parameters, shapes: list[Shape]) -> list[Shape]:
    axes = zip(shapes[0], p["begin"], p["size"], strict=True)
    return [tuple(length - begin if size == -1 else size for length, begin, size in axes)]


def _pad(p: Parameters, shapes: list[Shape]) -> list[Shape]:
    return [tuple(length + sum(pads) for length, pads in zip(shapes[0], p["padding_value"], strict=True))]


_UNARY = """output relu relun leakyrelu prelu elu sigmoid hard_sigmoid swish hard_swish mish gelu tanh
    softrelu softmax log_softmax exp log sqrt rsqrt abs neg erf floor clipbyvalue cast dtype_converter dropout
    noop batchnormalize instancenormalize layernormalize l2normalize localresponsenormalization"""
_BROADCAST = "add subtract multiply divide real_div pow minimum maximum"

_RULES: dict[str, Rule] = {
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
}
