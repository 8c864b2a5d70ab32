"""What the compiler was seen to make of each kind of layer."""

import math

import onnx_ir as ir

from pipeline.graph.nodes import attribute, input_names, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import static
from pipeline.graph.view import View
from pipeline.graph.windows import Sweep, sweeps
from pipeline.targets.absorb import is_absorbed
from pipeline.targets.fusions import is_rectifier
from pipeline.targets.timing.work import Kind, Timing, Work, conv_work

_FREE = ops_with(Trait.RESHAPES) | {"Cast"}
_ACTIVATIONS = ops_with(Trait.ACTIVATION) - {"PRelu"}
_REDUCTIONS = ops_with(Trait.REDUCES) | {"GlobalAveragePool", "GlobalMaxPool", "ArgMax", "ArgMin"}
_VIEWS = ("Concat", "Slice", "Split")  # as a rule, these share another tensor's memory
_KEEPS_SIGN = ops_with(Trait.MOVES | Trait.POOLS | Trait.RESAMPLES)
_NEVER_NEGATIVE = ("", "HardSigmoid", "Sigmoid", "Softmax")  # the first is the picture
_LARGEST_MEAN = {"GlobalAveragePool": 15, "ReduceMean": 8}  # the side up to which it becomes a depthwise Conv


def rectified_among_signed(view: View, concat: ir.Node) -> list[str]:
    """Returns a Concat's rectified inputs if others can be negative. The compiler then copies them all."""

    def is_rectified(name: str) -> bool:
        return (node := view.producer(name)) is not None and is_rectifier(node, view.constant)

    origins = [view.origin(name, _KEEPS_SIGN) for name in view.live_reads(concat)]
    signed = any(not is_rectified(name) and view.op_of(name) not in _NEVER_NEGATIVE for name in origins)
    return list(filter(is_rectified, input_names(concat))) if signed else []


class Layers:
    """Ask for each layer's `work` in running order."""

    def __init__(self, view: View, timing: Timing) -> None:
        self.view, self.timing = view, timing
        self.shapes = {
            name: size for name, shape in view.shapes.items() if (size := static(shape)) is not None
        }
        self._pooled: set[tuple[str, int]] = set()  # each tensor's 3x3 passes, which its MaxPools share
        self._joined: set[str] = set()  # a tensor can lie inside one Concat's result, and no second

    def size(self, name: str) -> int:
        """Returns the number of values, or 0 where it is not known."""
        return math.prod(self.shapes.get(name, (0,)))

    def work(self, op: str, node: ir.Node, inputs: list[str]) -> list[Work]:
        read, written = max(map(self.size, inputs)), self.size(output_names(node)[0])
        if op in _FREE or is_absorbed(self.view, node) or self._is_merged(op, node, inputs):
            return []
        if is_rectifier(node, self.view.constant):
            return [Work(Kind.POINTWISE, read, written)]
        if op in _ACTIVATIONS:
            readers = self.view.readers_of(node)
            if op == "LeakyRelu" and [reader.op_type for reader in readers] == ["MaxPool"]:
                read = written = self.size(output_names(readers[0])[0])  # the compiler swaps the two
            return [Work(Kind.ACTIVATION, read, written)]
        shape = self.shapes[inputs[0]]
        is_small = len(shape) == 4 and written == shape[1] and max(shape[2:]) <= _LARGEST_MEAN.get(op, 0)
        if is_small:
            axes = [Sweep(side, side, 1, 1, 0, 0, False) for side in shape[2:]]
            return conv_work(written, (written, 1, *shape[2:]), axes, self.timing)
        if op in _REDUCTIONS:
            return [Work(Kind.REDUCTION, read, written)]
        match op:
            case "Conv" | "AveragePool":
                return self._conv(node)
            case "ConvTranspose":
                weights = self.size(input_names(node)[1])
                places = read // self.shapes[inputs[0]][1]
                conv = Work(Kind.POINTWISE, read, written, places * weights, weights, places)
                return [conv, *[Work(Kind.COPY, written, written)] * (1 + any(attribute(node, "pads", ())))]
            case "Gemm" | "MatMul" if (
                len(inputs) == 1 and len(self.shapes.get(input_names(node)[1], ())) == 2
            ):
                weights = self.size(input_names(node)[1])
                rows = written // self.shapes[output_names(node)[0]][-1]
                dense = Work(Kind.POINTWISE, read, written, rows * weights, weights, rows)
                if rows == 1:
                    return [dense]
                # Several rows become the places of a 1x1 Conv, between two Transposes.
                return [Work(Kind.TRANSPOSE, read, read), dense, Work(Kind.TRANSPOSE, written, written)]
            case "LayerNormalization" | "InstanceNormalization":
                return [Work(Kind.SHADER, read, 2 * written)]  # It passes over the values twice.
            case "Gemm" | "MatMul":
                return [Work(Kind.PRODUCT, read, written)]
            case "Add" | "Sub" if self._is_sum(inputs):
                return [Work(Kind.SUM, 2 * read, written)]
            case "MaxPool":
                return self._max_pool(node, read, written)
            case "Resize" | "Upsample" if (
                attribute(node, "mode", "nearest") == "nearest" and written % read == 0
            ):
                return [Work(Kind.POINTWISE, read, written), Work(Kind.BLOCKS, written, written)]
            case "Resize" | "Upsample":
                return [Work(Kind.RESIZE, read, written)]
            case "Concat":
                return [Work(Kind.COPY, size, size) for size in map(self.size, self._copied(node))]
            case "Split":
                parts = [] if self._is_outermost(node, inputs[0]) else output_names(node)
                return [Work(Kind.SLICE, read, self.size(part)) for part in parts]
            case "Slice":
                work = Work(Kind.SLICE, read, written, strided=written * self._has_steps(node))
                return [] if self._is_view(node) else [work]
            case "Pad":
                return [Work(Kind.COPY, read, written)]
            case "SpaceToDepth" | "DepthToSpace":
                return [Work(Kind.BLOCKS, read, written)]
            case "Transpose":
                return [Work(Kind.TRANSPOSE, read, written)]
        return [Work(Kind.SHADER, read, written)]

    def _is_merged(self, op: str, node: ir.Node, inputs: list[str]) -> bool:
        """Says whether the cores do this bias, pool or rectifier for nothing, as they write the layer in front."""
        if op in self.timing.fused:
            origins = (self.view.origin(name, ("BatchNormalization", "Relu")) for name in inputs)
            if any(self.view.op_of(name) == "Conv" for name in origins):
                return True
        source = self.view.producer(inputs[0])
        if source is None or len(inputs) > 1 or len(self.view.consumers(inputs[0])) > 1:
            return False
        if op == "Add":
            return source.op_type == "MatMul"
        if op == "MaxPool":
            axes = sweeps(node, self.shapes[inputs[0]][2:], attribute(node, "kernel_shape"))
            conv = self.view.op_of(self.view.origin(inputs[0], ("Relu", "Clip"))) == "Conv"
            halves = all(axis.kernel == axis.stride == 2 and not axis.length % 2 for axis in axes)
            return conv and halves
        if not is_rectifier(node, self.view.constant):
            return False
        if source.op_type == "BatchNormalization":
            return is_absorbed(self.view, source)
        if source.op_type == "Conv":
            return attribute(source, "group", 1) in (1, self.shapes.get(input_names(source)[0], (0, 0))[1])
        return source.op_type in ("Add", "ConvTranspose", "Gemm")

    def _is_sum(self, inputs: list[str]) -> bool:
        """Says whether the cores can add these: two whole tensors of one shape."""
        views = any(self.view.op_of(name) in _VIEWS for name in inputs)
        return len(inputs) == 2 and self.shapes.get(inputs[0]) == self.shapes.get(inputs[1]) and not views

    def _is_outermost(self, node: ir.Node, whole: str) -> bool:
        """Says whether the parts along the node's axis each lie in one piece in memory."""
        shape = self.shapes[whole]
        return math.prod(shape[: attribute(node, "axis", 0) % len(shape)]) == 1

    def _is_view(self, node: ir.Node) -> bool:
        """Says whether a Slice takes one piece of its input's memory."""
        whole, part = self.shapes[input_names(node)[0]], self.shapes[output_names(node)[0]]
        cut = [axis for axis, length in enumerate(whole) if part[axis] != length]
        return len(cut) == 1 and math.prod(whole[: cut[0]]) == 1 and not self._has_steps(node)

    def _has_steps(self, node: ir.Node) -> bool:
        steps = self.view.constant([*input_names(node), "", "", "", ""][4])
        return steps is not None and bool((steps != 1).any())

    def _copied(self, concat: ir.Node) -> list[str]:
        """Returns the inputs that their own layers cannot write straight into the result."""
        names = input_names(concat)
        sources = {name: self.view.producer(name) for name in names}
        if rectified_among_signed(self.view, concat):
            return names
        copied = [
            name
            for name, node in sources.items()
            if node is None
            or name in self._joined
            or node.op_type in _FREE
            or (node.op_type in _VIEWS and (node.op_type != "Slice" or self._is_view(node)))
        ]
        self._joined.update(names)
        return copied if self._is_outermost(concat, output_names(concat)[0]) else copied + names

    def _conv(self, node: ir.Node) -> list[Work]:
        source = self.shapes[input_names(node)[0]]
        if node.op_type == "AveragePool":
            shape = (source[1], 1, *attribute(node, "kernel_shape"))
        else:
            shape = self.shapes[input_names(node)[1]]
        return conv_work(source[1], shape, sweeps(node, source[2:], shape[2:]), self.timing) * source[0]

    def _max_pool(self, node: ir.Node, read: int, written: int) -> list[Work]:
        """A large window takes one pass of 3x3 after another."""
        first = (input_names(node)[0], read // written)
        passes = max(1, max(attribute(node, "kernel_shape")) // 2)
        if passes > 1 and first in self._pooled:  # Another pool of this tensor has done the first pass.
            passes -= 1
        self._pooled.add(first)
        return [Work(Kind.POOL, read, read)] * (passes - 1) + [Work(Kind.POOL, read, written)]
