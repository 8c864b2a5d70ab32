"""Which axis of a tensor holds the channels, read from how the graph uses it and never from its lengths."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import onnx
import onnx_ir as ir

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.nodes import attribute, input_names, label, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import ImageInput, Shape, shape_of, shape_text, shapes
from pipeline.graph.runtime import DoesNotRun
from pipeline.graph.view import View, view_of
from pipeline.portable.preprocessing import Layout

_CHANNELS_FIRST = ops_with(Trait.CHANNELS_FIRST)
# Also channels first, but exporters put them on other axes too; they decide only where nothing else does.
_NORMALISERS = frozenset({"BatchNormalization", "InstanceNormalization"})
# Any other operator that keeps the rank, save Transpose, leaves each axis where it was.
_MIXES_AXES = ops_with(Trait.MIXES_AXES)
_REGROUPS = ops_with(Trait.RESHAPES) & ops_with(Trait.SIZED_BY_SETTINGS)
_BY_CHANNEL_AXIS: dict[int, Layout] = {1: "nchw", 3: "nhwc"}

# For each axis of a tensor, the axis of the starting tensor that it is; None for one that was added.
Axes = tuple[int | None, ...]


@dataclass(frozen=True)
class LayoutFinding:
    layout: Layout | None
    why: str


def image_input(model: onnx.ModelProto, name: str | None = None) -> onnx.ValueInfoProto:
    """The input of that name, or else the only 4-D one."""
    inputs = {info.name: info for info in model.graph.input}
    if name is not None and name not in inputs:
        raise Refused(f"input.name: no input {quoted(name)}; {nearest(name, inputs)}")
    pool = list(inputs.values()) if name is None else [inputs[name]]
    images = [info for info in pool if len(shape_of(info) or ()) == 4]
    if len(images) == 1:
        return images[0]
    listing = ", ".join(f"{quoted(info.name)} ({shape_text(shape_of(info))})" for info in images or pool)
    if images:
        raise Refused(
            f"input.name: the model has several image inputs, {listing}; name the one that you mean"
        )
    raise Refused(
        f"input.name: an image input has four axes, and none of these has: {listing or 'no inputs'}; "
        "export the model with a batch x channels x height x width input"
    )


class Layouts:
    """Follows a 4-D tensor's axes to an operator that fixes their meaning."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._model, self._shapes = model, shapes(model)

    @cached_property
    def _view(self) -> View:
        """Built only once there is a 4-D tensor to follow."""
        return view_of(self._model)

    def of_input(self, name: str) -> LayoutFinding:
        return self._search(name, forward=True)

    def of_output(self, name: str) -> LayoutFinding:
        return self._search(name, forward=False)

    def _search(self, start: str, *, forward: bool) -> LayoutFinding:
        if len(self._shapes.get(start, ())) != 4:
            return LayoutFinding(None, "it does not have four axes")
        try:
            view = self._view
        except DoesNotRun as error:  # `prep inspect` describes a damaged model too
            return LayoutFinding(None, str(error))
        firm: dict[int, str] = {}
        weak: dict[int, str] = {}
        queue: deque[tuple[str, Axes, str]] = deque([(start, (0, 1, 2, 3), "")])
        seen = {start}
        while queue:
            name, axes, via = queue.popleft()
            for node in view.consumers(name) if forward else filter(None, [view.producer(name)]):
                decides = node.op_type in _CHANNELS_FIRST
                as_data = not forward or input_names(node)[0] == name
                if (
                    (decides or node.op_type in _NORMALISERS)
                    and as_data
                    and (axis := _channel_axis(axes)) is not None
                ):
                    why = f"{label(node)} {'reads' if forward else 'writes'} axis {axis} as channels{via}"
                    (firm if decides else weak).setdefault(axis, why)
                if decides or node.op_type in _MIXES_AXES:
                    continue
                through = f", through {label(node)}" if node.op_type == "Transpose" else via
                for other in output_names(node) if forward else input_names(node):
                    if other not in seen and (moved := self._moved(axes, node, name, other)):
                        seen.add(other)
                        queue.append((other, moved, through))
        return _verdict(firm or weak)

    def _moved(self, axes: Axes, node: ir.Node, name: str, other: str) -> Axes | None:
        """The axes of `other`, which lies across the node from `name`; None where they cannot be followed."""
        forward, shape = other in output_names(node), self._shapes.get(other)
        if node.op_type == "Transpose":
            perm = list(attribute(node, "perm", reversed(range(len(axes)))))
            if sorted(perm) != list(range(len(axes))):
                return None
            return tuple(axes[perm[at] if forward else perm.index(at)] for at in range(len(axes)))
        if node.op_type in _REGROUPS:
            return (
                _past_ones(axes, self._shapes.get(name), shape)
                if input_names(node)[0] in (name, other)
                else None
            )
        if shape is None or len(shape) == len(axes):
            return axes
        if forward and node.op_type == "Gather" and len(shape) == len(axes) - 1:
            picked = attribute(node, "axis", 0) % len(axes)
            return axes[:picked] + axes[picked + 1 :]
        return None


def _past_ones(axes: Axes, before: Shape | None, after: Shape | None) -> Axes | None:
    """The axes after a change of shape that only adds or drops axes of length 1."""
    if before is None or after is None or [d for d in before if d != 1] != [d for d in after if d != 1]:
        return None
    long = (axis for axis, dim in zip(axes, before, strict=False) if dim != 1)
    return tuple(None if dim == 1 else next(long, None) for dim in after)


def _channel_axis(axes: Axes) -> int | None:
    """Of a tensor that an operator takes as NCHW. Channels that were picked apart are what the sides leave."""
    if len(axes) != 4:
        return None
    if axes[1] is not None:
        return axes[1]
    left = {1, 2, 3}.difference(axes[2:])
    return left.pop() if len(left) == 1 else None


def _verdict(uses: dict[int, str]) -> LayoutFinding:
    if not uses:
        return LayoutFinding(None, "no convolution or pool meets its axes as they are")
    if len(uses) > 1:
        return LayoutFinding(None, "the graph uses it in more than one way: " + "; ".join(uses.values()))
    ((axis, why),) = uses.items()
    return LayoutFinding(_BY_CHANNEL_AXIS.get(axis), why)


def settle(model: onnx.ModelProto, name: str | None, stated: Layout | None) -> tuple[ImageInput, str]:
    """The input, and the evidence for its layout."""
    info = image_input(model, name)
    evidence = Layouts(model).of_input(info.name)
    subject = f"{quoted(info.name)} ({shape_text(shape_of(info))})"
    if evidence.layout and stated and evidence.layout != stated:
        raise Refused(
            f"input.layout: {subject} is {evidence.layout}, not {stated}: {evidence.why}. Remove the key; "
            "to give the model frames in another layout, set camera.layout"
        )
    if evidence.layout:
        return ImageInput(info.name, evidence.layout), f"{evidence.layout.upper()}: {evidence.why}"
    if stated:
        return ImageInput(info.name, stated), f"{stated.upper()}, as input.layout says"
    raise Refused(
        f"input.layout: the graph does not show the layout of {subject}, since {evidence.why}; "
        'set it to "nchw" or "nhwc"'
    )
