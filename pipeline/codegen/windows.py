"""Operators that mix neighbouring pixels: convolutions, pools and resizing."""

import functools
import math
import operator
from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.codegen.arithmetic import MAX
from pipeline.codegen.call import Call, Translator
from pipeline.codegen.movement import padded
from pipeline.codegen.values import Unwritable, Value, apply, constant, matmul, reshape, sliced, take
from pipeline.graph.runtime import run_nodes
from pipeline.graph.windows import sweeps

_LARGEST_WINDOW = 121  # each position of a window is a statement in the generated code


def _taps(call: Call, kernel: Sequence[int], fill: float) -> dict[tuple[int, ...], Value]:
    """For each position in the window, the input pixel that it meets at every output pixel."""
    if math.prod(kernel) > _LARGEST_WINDOW:
        raise Unwritable(f"its window has more than {_LARGEST_WINDOW} positions")
    x = call.input()
    axes = dict(enumerate(sweeps(call.node, x.shape[2:], kernel), 2))
    for axis, sweep in axes.items():
        overhang = sweep.tap(sweep.kernel - 1).stop - sweep.before - sweep.length
        x = padded(x, axis, (sweep.before, max(overhang, 0)), fill)
    return {
        position: sliced(x, {axis: sweep.tap(position[axis - 2]) for axis, sweep in axes.items()})
        for position in np.ndindex(*kernel)
    }


def _conv(call: Call) -> Value:
    weights, groups = call.fixed(1), call.attribute("group", 1)
    batch, channels, *lengths = call.result().shape
    by_position = np.moveaxis(weights, (0, 1), (-2, -1))
    products = [
        matmul(
            constant(by_position[position].reshape(groups, channels // groups, -1)),
            reshape(pixels, (batch, groups, weights.shape[1], math.prod(lengths))),
        )
        for position, pixels in _taps(call, weights.shape[2:], 0).items()
    ]
    total = functools.reduce(operator.add, products)
    return total + reshape(call.input(2), (groups, channels // groups, 1)) if call.has(2) else total


def _max_pool(call: Call) -> Value:
    taps = _taps(call, call.attribute("kernel_shape"), -math.inf)
    return functools.reduce(functools.partial(apply, MAX), taps.values())


def _resize_weights(call: Call, axis: int) -> np.ndarray:
    """How much of each old position is in each new one: what the node makes of an identity matrix.

    Asking onnxruntime covers every mode, rounding and coordinate convention without restating one.
    """
    old, new = call.input().shape[axis], call.result().shape[axis]
    inputs = ["x", "scales"] if call.opset < 11 else ["x", "roi", "scales"]
    constants = {"roi": np.zeros(0, np.float32), "scales": np.zeros(0, np.float32)}
    if call.has(3):
        inputs = ["x", "roi", "scales", "sizes"] if call.opset < 13 else ["x", "", "", "sizes"]
        constants["sizes"] = np.array([1, 1, old, new], np.int64)
    else:
        rank = call.result().ndim
        axes = [each % rank for each in call.attribute("axes", range(rank))]
        scales = dict(zip(axes, call.setting("scales", len(inputs) - 1), strict=True))
        constants["scales"] = np.array([1, 1, 1, scales.get(axis, 1)], np.float32)
    ignored = ("axes", "scales", "keep_aspect_ratio_policy")
    settings = {name: call.attribute(name) for name in call.node.attributes if name not in ignored}
    if call.opset < 9:
        inputs, settings["scales"] = ["x"], constants["scales"].tolist()
    node = onnx.helper.make_node("Upsample" if call.opset < 10 else "Resize", inputs, ["y"], **settings)
    identity = np.eye(old, dtype=np.float32)[None, None]
    return run_nodes([node], call.opset, constants | {"x": identity}, ["y"])["y"][0, 0]


def _resize(call: Call) -> Value:
    if call.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise Unwritable("it crops as it resizes")
    x = call.input()
    for axis, length in enumerate(call.result().shape):
        if length == x.shape[axis]:
            continue
        weights = _resize_weights(call, axis)
        sources = np.argsort(weights == 0, axis=0, kind="stable")[: np.count_nonzero(weights, axis=0).max()]
        shares = np.take_along_axis(weights, sources, 0).reshape(-1, length, *[1] * (x.rank - axis - 1))
        terms = [
            take(x, constant(source), axis) * constant(share)
            for source, share in zip(sources, shares, strict=True)
        ]
        x = functools.reduce(operator.add, terms)
    return x


RULES: dict[str, Translator] = {"Conv": _conv, "MaxPool": _max_pool, "Resize": _resize, "Upsample": _resize}
