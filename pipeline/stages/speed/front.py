"""The layers in front of a network's first Conv, which all work on the whole picture."""

from dataclasses import replace

import numpy as np
import onnx_ir as ir

from pipeline.graph.conv import Conv
from pipeline.graph.nodes import attribute, input_names, output_names, reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.windows import Sweep
from pipeline.stages.speed.editor import Editor
from pipeline.targets.timing.work import LARGEST_OFFSET

_REARRANGES = ("Concat", "Reshape", "Slice", "SpaceToDepth", "Transpose")
_KEEPS_PIXELS = ops_with(Trait.MOVES | Trait.RESAMPLES)


def focus(editor: Editor) -> None:
    """Each 2x2 block of places into the channels, however it is spelled, becomes one depthwise Conv.

    The cores run that; Slices and SpaceToDepth go to the tensor processors. The Convs behind take its order.
    """
    for _, _, result in editor.nodes(*_REARRANGES):
        readers = editor.dense_readers(result)
        if not readers or not (origin := _unblocked(editor, result)):
            continue
        batch, channels, *sides = editor.shape(origin)
        own = np.arange(np.prod(editor.shape(origin))).reshape(batch, channels, sides[0] // 2, 2, -1, 2)
        own = own.transpose(0, 1, 3, 5, 2, 4).reshape(editor.shape(result))
        places = editor.places(origin, result)
        matrix = places[0, :, None, 0, 0] == own[0, :, 0, 0]
        if not np.array_equal(places, own[:, matrix.argmax(axis=1)]):
            continue
        # A 1x1 Conv in front changes places with it, and so meets the Convs behind.
        colour = editor.conv_of(node := editor.view.producer(origin))
        if node and colour and colour.is_pointwise and _is_picture(editor, source := reads(node)[0]):
            blocks = editor.conv(editor.value(source), _blocks(colour.channels, sides), "prep_blocks")
            spread = Conv.pointwise(np.kron(colour.weight[..., 0, 0], np.eye(4)), own.shape[2:])
            blocks = editor.conv(blocks, replace(spread, bias=colour.bias.repeat(4)), origin)
        else:
            blocks = editor.conv(editor.value(origin), _blocks(channels, sides), "prep_blocks")
        for name, conv in readers.items():
            editor.put(name, editor.conv(blocks, conv.behind(matrix), name))
        editor.count += 1


def _blocks(channels: int, sides: list[int]) -> Conv:
    weight = np.tile(np.eye(4), (channels, 1)).reshape(-1, 1, 2, 2)
    return Conv(
        weight, np.zeros(4 * channels), [Sweep(side, 2, 2, 1, 0, 0, False) for side in sides], channels
    )


def _unblocked(editor: Editor, result: str) -> str | None:
    """The one tensor of twice the height and width that this one is only a rearrangement of."""
    batch, channels, height, width = editor.shape(result)
    origins, waiting = set(), [result]
    while waiting:
        node = editor.view.producer(name := waiting.pop())
        if editor.shape(name) == (batch, channels / 4, 2 * height, 2 * width):
            origins.add(name)
        elif node is None or node.op_type not in _REARRANGES:
            return None
        else:
            waiting += reads(node) if node.op_type == "Concat" else reads(node)[:1]
    return origins.pop() if len(origins) == 1 else None


def _is_picture(editor: Editor, name: str) -> bool:
    """Whether the tensor holds the model's input, only moved about or resized."""
    node = editor.view.producer(name)
    if node is None:
        return name in editor.view.inputs
    moves = node.op_type in _KEEPS_PIXELS or _is_blocks(editor.conv_of(node))
    return moves and all(_is_picture(editor, source) for source in editor.view.live_reads(node))


def _is_blocks(conv: Conv | None) -> bool:
    if conv is None:
        return False
    plain = _blocks(conv.channels, [axis.length for axis in conv.axes])
    return conv.axes == plain.axes and np.array_equal(conv.weight, plain.weight) and not conv.bias.any()


def colour(editor: Editor) -> None:
    """A 1x1 Conv on the picture goes into the weights of the Convs behind it.

    One that subtracts a mean stays in front of a Conv that pads: its zeros would stand for black, not the mean.
    """
    for node, source, result in editor.nodes("Conv"):
        first = editor.conv_of(node)
        if not (first and first.is_pointwise and _is_picture(editor, source)):
            continue
        readers = editor.dense_readers(result)
        if readers and not (first.bias.any() and any(conv.is_padded for conv in readers.values())):
            for name, conv in readers.items():
                merged = conv.behind(first.weight[..., 0, 0], first.bias)
                editor.put(name, editor.conv(editor.value(source), merged, name))
            editor.count += 1


def padding(editor: Editor) -> None:
    """A border of one value for each channel becomes a Conv's own padding, where a Concat copies the picture.

    That padding is zero, so one Conv subtracts the border's value, and the one that pads adds it again.
    """
    for node, _, result in editor.nodes("Concat"):
        if not (found := _border(editor, node)) or _border(editor, editor.only_reader(result)):
            continue
        source, widths, value = found
        while (inner := _border(editor, editor.view.producer(source))) and np.array_equal(inner[2], value):
            source, widths = inner[0], widths + inner[1]
        _, channels, *sides = editor.shape(source)
        shift, reader = Conv.pointwise(np.eye(channels), sides), editor.only_reader(result)
        if reader and _is_blocks(editor.conv_of(reader)) and not (widths % 2).any():
            shift, result = _blocks(channels, sides), output_names(reader)[0]
            widths, value, sides = widths // 2, value.repeat(4), [side // 2 for side in sides]
            reader = editor.only_reader(result)
        if widths[:, 0].max() > LARGEST_OFFSET:
            continue
        back = replace(Conv.pointwise(np.eye(len(value)), sides), bias=value)
        if reader and (following := editor.conv_of(reader)) and following.is_pointwise:
            back, result = following.behind(np.eye(len(value)), value), output_names(reader)[0]
        axes = [
            Sweep(side, 1, 1, 1, top, end, False)
            for side, (top, end) in zip(sides, widths.tolist(), strict=True)
        ]
        shifted = editor.value(source)
        if value.any() or not shift.is_pointwise:
            shifted = editor.conv(shifted, replace(shift, bias=-value), "prep_shifted")
        editor.put(result, editor.conv(shifted, replace(back, axes=axes), result))
        editor.count += 1


def _border(editor: Editor, node: ir.Node | None) -> tuple[str, np.ndarray, np.ndarray] | None:
    """Of a Concat that pads a feature map: its input, the widths at both ends of each side, and the values."""
    if node is None or node.op_type != "Concat" or len(live := editor.view.live_reads(node)) != 1:
        return None
    axis, widths, values = attribute(node, "axis") % 4, np.zeros((2, 2), int), []
    if len(editor.shape(live[0])) != 4 or axis < 2 or len(names := input_names(node)) < 2:
        return None
    for at, name in enumerate(names):
        if name not in live:
            if (block := editor.view.constant(name)) is None or not block.size:
                return None
            widths[axis - 2, int(at > names.index(live[0]))] += block.shape[axis]
            values.append(block.swapaxes(0, 1).reshape(block.shape[1], -1))
    joined = np.hstack(values)
    return (live[0], widths, joined[:, 0]) if (joined == joined[:, :1]).all() else None
