"""Which axis of a tensor holds the channels, read from how the graph uses it and never from its lengths."""

from collections import defaultdict, deque
from dataclasses import dataclass

import onnx

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.edit import label
from pipeline.graph.ports import shape_of, shape_text, shapes
from pipeline.preprocessing import Layout

# ONNX defines these on batch x channels x height x width.
_CHANNELS_FIRST = frozenset(
    "Conv ConvTranspose DeformConv MaxPool AveragePool LpPool GlobalAveragePool GlobalMaxPool "
    "SpaceToDepth DepthToSpace LRN GridSample".split()
)
# Also channels first, but exporters put them on other axes too; they decide only where nothing else does.
_NORMALISERS = frozenset({"BatchNormalization", "InstanceNormalization"})
# Between 4-D tensors, every operator but these and Transpose leaves each axis where it was.
_MOVES_AXES = frozenset(
    "Reshape Einsum MatMul GatherND Squeeze Unsqueeze Flatten ConstantOfShape If Loop Scan".split()
)
_BY_CHANNEL_AXIS: dict[int, Layout] = {1: "nchw", 3: "nhwc"}


@dataclass(frozen=True)
class Evidence:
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
    """Follows a 4-D tensor's axes, through Transposes, to an operator that fixes their meaning."""

    def __init__(self, model: onnx.ModelProto) -> None:
        self._ranks = {name: len(shape) for name, shape in shapes(model).items()}
        self._readers: dict[str, list[onnx.NodeProto]] = defaultdict(list)
        self._writers = {name: node for node in model.graph.node for name in node.output}
        for node in model.graph.node:
            for name in dict.fromkeys(node.input):
                self._readers[name].append(node)

    def of_input(self, name: str) -> Evidence:
        return self._search(name, forward=True)

    def of_output(self, name: str) -> Evidence:
        return self._search(name, forward=False)

    def _search(self, start: str, *, forward: bool) -> Evidence:
        if self._ranks.get(start) != 4:
            return Evidence(None, "it does not have four axes")
        firm: dict[tuple[int, ...], str] = {}
        weak: dict[tuple[int, ...], str] = {}
        # A tensor, and for each of its axes the axis of `start` that it is.
        queue: deque[tuple[str, tuple[int, ...], str]] = deque([(start, (0, 1, 2, 3), "")])
        seen = {start}
        while queue:
            name, axes, via = queue.popleft()
            writer = [self._writers[name]] if name in self._writers else []
            for node in self._readers[name] if forward else writer:
                why = f"{label(node)} {'reads' if forward else 'writes'} axis {axes[1]} as channels{via}"
                if node.op_type in _CHANNELS_FIRST:
                    if not forward or node.input[0] == name:
                        firm.setdefault(axes, why)
                    continue
                if node.op_type in _NORMALISERS:
                    weak.setdefault(axes, why)
                if node.op_type in _MOVES_AXES:
                    continue
                step = (axes, via)
                if node.op_type == "Transpose":
                    step = (_transposed(axes, node, forward), f", through {label(node)}")
                for other in node.output if forward else node.input:
                    if other not in seen and self._ranks.get(other, 4) == 4:
                        seen.add(other)
                        queue.append((other, *step))
        return _verdict(firm or weak)


def _transposed(axes: tuple[int, ...], node: onnx.NodeProto, forward: bool) -> tuple[int, ...]:
    perm = next((list(a.ints) for a in node.attribute if a.name == "perm"), [3, 2, 1, 0])
    if sorted(perm) != [0, 1, 2, 3]:
        return axes
    return tuple(axes[perm[index] if forward else perm.index(index)] for index in range(4))


def _verdict(uses: dict[tuple[int, ...], str]) -> Evidence:
    if not uses:
        return Evidence(None, "no convolution or pool meets its axes as they are")
    layouts = {_BY_CHANNEL_AXIS.get(axes[1]) if axes[0] == 0 else None for axes in uses}
    if len(layouts) > 1:
        return Evidence(None, "the graph uses it in more than one way: " + "; ".join(uses.values()))
    return Evidence(layouts.pop(), next(iter(uses.values())))
