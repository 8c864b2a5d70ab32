"""Single layers in a faster form: wide depthwise Convs, large pools, global means, hard swish and Concats that copy."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
import onnx_ir as ir

from pipeline.graph.conv import Conv
from pipeline.graph.formulas import CELLS_FIRST
from pipeline.graph.nodes import attribute, input_names, output_names
from pipeline.graph.ops import LINEAR
from pipeline.graph.windows import sweeps
from pipeline.stages.speed.editor import Editor
from pipeline.targets.fusions import is_rectifier
from pipeline.targets.timing.layers import rectified_among_signed

NARROWEST = 16  # channels in a group
# A board's cycles that each group must save. Boards spend time between layers, and none was timed on split Convs.
WORTH = 20_000
FEWEST_VALUES = 16_000  # of a mean; the two layers take longer to start than a smaller one takes
WIDEST_POOL = 15  # A wider AveragePool is left to the compiler, for which the estimate knows no gain.
MOST_CELLS = 16_384  # of a mean, so that the Conv's sum of bytes times bytes fits 31 bits with room to spare


def depthwise(editor: Editor) -> None:
    """The cores run a depthwise Conv as a dense one, so its time grows with the square of its channels.

    Parts of a tensor's channels cost nothing to take or to join.
    """
    for node, source, result in editor.nodes("Conv"):
        conv = editor.conv_of(node)
        if not (conv and conv.is_depthwise and editor.shape(source)[0] == 1):
            continue
        widths = range(NARROWEST, conv.channels // 2 + 1, 8)
        choices = [
            [conv],
            *(_in_groups(conv, count) for count in sorted({conv.channels // w for w in widths})),
        ]
        groups = min(choices, key=lambda groups: len(groups) * (editor.cycles(groups[0]) + WORTH))
        if len(groups) == 1:
            continue
        sizes = [group.channels for group in groups]
        parts = editor.draft.node(
            "Split", [editor.value(source)], f"{result}_part", len(sizes), axis=1, split=sizes
        )
        made = [
            editor.conv(part, group, f"{result}_group")
            for part, group in zip(parts.outputs, groups, strict=True)
        ]
        if (relu := editor.only_reader(result)) and is_rectifier(relu, editor.view.constant):
            result = output_names(relu)[0]  # which is free only straight behind a Conv
            made = [editor.again(relu, part, f"{result}_group") for part in made]
        editor.put(result, editor.op("Concat", made, result, axis=1))
        editor.count += 1


def _in_groups(conv: Conv, count: int) -> list[Conv]:
    rows = np.arange(len(conv.weight)).reshape(conv.channels, -1)
    return [
        replace(conv, weight=conv.weight[part.ravel()], bias=conv.bias[part.ravel()], group=len(part))
        for part in np.array_split(rows, count)
    ]


def pools(editor: Editor) -> None:
    """A MaxPool starts from the result of a smaller one on the same tensor: 9x9 is 5x5 of 5x5."""
    by_source: dict[str, list[tuple[tuple[int, ...], ir.Node]]] = {}
    for node, source, _ in editor.nodes("MaxPool"):
        axes = sweeps(node, editor.shape(source)[2:], attribute(node, "kernel_shape"))
        centred = all(a.stride == a.dilation == 1 and a.before == a.after == (a.kernel - 1) / 2 for a in axes)
        if centred and len(node.outputs) == 1:
            by_source.setdefault(source, []).append((tuple(axis.before for axis in axes), node))
    for found in by_source.values():
        found.sort(key=lambda pool: pool[0])
        for (near, smaller), (far, node) in pairwise(found):
            start, result = editor.value(output_names(smaller)[0]), output_names(node)[0]
            rest = [outer - inner for inner, outer in zip(near, far, strict=True)]
            if min(rest) > 0:
                window = {"kernel_shape": [2 * reach + 1 for reach in rest], "pads": rest * 2}
                editor.put(result, editor.again(node, start, result, **window))
            elif not any(rest):
                editor.put(result, editor.op("Identity", [start], result))
            editor.count += min(rest) > 0 or not any(rest)


def means(editor: Editor) -> None:
    """A mean over the whole map is a 1x1 Conv that has the cells as its channels. The compiler's own forms are slow.

    A mean behind the last weights stays, since the toolkit leaves its result in float.
    """
    view = editor.view
    in_front = view.upstream(input_names(node)[0] for node in view.nodes if node.op_type in LINEAR)
    for node, source, result in editor.nodes("GlobalAveragePool", "ReduceMean", "AveragePool"):
        batch, channels, *sides = editor.shape(source)
        cells = math.prod(sides)
        is_whole = node.op_type != "AveragePool" or (
            list(attribute(node, "kernel_shape")) == sides
            and max(sides) <= WIDEST_POOL
            and not any(attribute(node, "pads", ()))
        )
        if not (is_whole and node in in_front and batch == 1 and editor.shape(result) == (1, channels, 1, 1)):
            continue
        if channels * cells < FEWEST_VALUES or not 1 < cells <= MOST_CELLS:
            continue
        shapes = (
            editor.draft.constant(f"{result}_shape", one)
            for one in ([1, 1, channels, cells], editor.shape(result))
        )
        rows = editor.op("Reshape", [editor.value(source), next(shapes)], f"{result}_rows")
        turned = editor.op("Transpose", [rows], f"{result}_cells", perm=CELLS_FIRST)
        mean = editor.conv(
            turned, Conv.pointwise(np.full((1, cells), 1 / cells), (channels, 1)), f"{result}_mean"
        )
        editor.put(result, editor.op("Reshape", [mean, next(shapes)], result))
        editor.count += 1


def hard_swish(editor: Editor) -> None:
    """The importers make one layer of x * Clip(x + 3, 0, 6) / 6, and two of x * HardSigmoid(x)."""
    for gate, source, gated in editor.nodes("HardSigmoid"):
        mul = editor.only_reader(gated)
        slope, middle = attribute(gate, "alpha", 0.2), attribute(gate, "beta", 0.5)
        if not (mul and mul.op_type == "Mul" and source in input_names(mul)):
            continue
        if math.isclose(slope, 1 / 6, rel_tol=1e-5) and middle == 0.5:
            x, result = editor.value(source), output_names(mul)[0]
            three, zero, six, divisor = (
                editor.draft.constant(f"{result}_constant", n, np.float32) for n in (3, 0, 6, 6)
            )
            clipped = editor.op(
                "Clip", [editor.op("Add", [x, three], f"{result}_add"), zero, six], f"{result}_clip"
            )
            editor.put(
                result, editor.op("Div", [editor.op("Mul", [x, clipped], f"{result}_mul"), divisor], result)
            )
            editor.count += 1


def joins(editor: Editor) -> None:
    """Where a Concat would copy all its inputs, a 1x1 Conv copies the few that cause it."""
    for node, _, result in editor.nodes("Concat"):
        if attribute(node, "axis") % 4 != 1 or not (causes := rectified_among_signed(editor.view, node)):
            continue
        parts = {name: editor.value(name) for name in input_names(node)}
        for name in causes:
            _, channels, *sides = editor.shape(name)
            parts[name] = editor.conv(parts[name], Conv.pointwise(np.eye(channels), sides), f"{name}_copy")
        editor.put(result, editor.op("Concat", [parts[name] for name in input_names(node)], result, axis=1))
        editor.count += 1
