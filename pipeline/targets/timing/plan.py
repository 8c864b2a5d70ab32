"""The operations that the compiler is expected to make of each layer of a model."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.nodes import attribute, input_names, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import static
from pipeline.graph.view import View
from pipeline.graph.windows import sweeps
from pipeline.targets.fusions import is_rectifier, layers_of
from pipeline.targets.timing.work import SRAM, Kind, Work, conv_work

_FREE = ops_with(Trait.RESHAPES) | {"Cast"}
_ACTIVATIONS = ops_with(Trait.ACTIVATION) - {"PRelu"}
_REDUCTIONS = ops_with(Trait.REDUCES) | {"GlobalAveragePool", "GlobalMaxPool", "ArgMax", "ArgMin"}


@dataclass(frozen=True)
class Step:
    node: str
    op: str
    work: Work
    sources: tuple[int, ...]  # the earlier steps whose results it reads


def steps_of(model: onnx.ModelProto) -> list[Step]:
    """In running order. Layers whose shapes are not known, as behind NMS, have none."""
    view = View(model)
    planner, steps = _Planner(view), list[Step]()
    writers: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for op, chain in layers_of(view, set(filter(view.is_live, view.nodes)), view.constant):
        inputs, outputs = view.live_reads(chain[0]), list(filter(None, output_names(chain[-1])))
        sources = tuple(dict.fromkeys(at for name in inputs for at in writers[name]))
        known = all(name in planner.shapes for name in (*inputs, *outputs))
        for work in planner.work(op, chain[-1], inputs) if known else ():
            steps.append(Step(chain[-1].name or outputs[0], op, work, sources))
            sources = (len(steps) - 1, *(sources if op == "Concat" else ()))
        writers.update(dict.fromkeys(outputs, sources))
    return _placed(steps, {at for name in view.outputs for at in writers[name]})


def _placed(steps: list[Step], outputs: set[int]) -> list[Step]:
    """With the traffic to main memory. A tensor stays in the SRAM if all that is alive beside it fits there."""
    readers: dict[int, list[int]] = defaultdict(list)
    for at, step in enumerate(steps):
        for source in step.sources:
            readers[source].append(at)
    alive = np.zeros(len(steps))
    for at, step in enumerate(steps):
        alive[at : max(readers[at], default=at) + 1] += step.work.written

    def place(at: int) -> str:
        last = max(readers[at], default=at)
        if at in outputs:
            return "spilled"
        if alive[at : last + 1].max() <= SRAM:
            return "kept"
        return "tiled" if last == at + 1 else "spilled"

    places, placed = [place(at) for at in range(len(steps))], []
    for at, step in enumerate(steps):
        traffic = dict.fromkeys(("kept", "tiled", "spilled"), 0)
        traffic[places[at]] += step.work.written
        traffic["spilled"] += 0 if step.sources else step.work.read
        whole = sum(steps[source].work.written for source in step.sources)
        for source in step.sources:
            traffic[places[source]] += step.work.read * steps[source].work.written // max(whole, 1)
        placed.append(replace(step, work=replace(step.work, spilled=traffic["spilled"], tiled=traffic["tiled"])))
    return placed


class _Planner:
    def __init__(self, view: View) -> None:
        self.view = view
        self.shapes = {name: size for name, shape in view.shapes.items() if (size := static(shape)) is not None}
        self._pooled: set[tuple[str, int]] = set()  # each tensor's 3x3 passes, which its MaxPools share
        self._joined: set[str] = set()  # a tensor can lie inside one Concat's result, and no second

    def size(self, name: str) -> int:
        return math.prod(self.shapes.get(name, ()))

    def work(self, op: str, node: ir.Node, inputs: list[str]) -> list[Work]:
        read, written = max(map(self.size, inputs)), self.size(output_names(node)[0])
        if op in _FREE or self._is_merged(op, node, inputs):
            return []
        if op in _ACTIVATIONS:
            readers = self.view.readers_of(node)
            if op == "LeakyRelu" and [reader.op_type for reader in readers] == ["MaxPool"]:
                read = written = self.size(output_names(readers[0])[0])  # the compiler swaps the two
            return [Work(Kind.ACTIVATION, read, written)]
        if op in _REDUCTIONS:
            return [Work(Kind.REDUCTION, read, written)]
        match op:
            case "Conv" | "AveragePool":
                return self._conv(node)
            case "ConvTranspose":
                weights = self.size(input_names(node)[1])
                places = read // self.shapes[inputs[0]][1]
                conv = Work(Kind.POINTWISE, read, written, places * weights, weights, places)
                return [conv, Work(Kind.COPY, written, written)]
            case "Gemm" | "MatMul" if len(inputs) == 1 and len(self.shapes[inputs[0]]) == 2:
                weights, rows = self.size(input_names(node)[1]), self.shapes[inputs[0]][0]
                return [Work(Kind.POINTWISE, read, written, rows * weights, weights, rows)]
            case "Gemm" | "MatMul":
                return [Work(Kind.PRODUCT, read, written)]
            case "Add" | "Sub" if self._is_sum(inputs):
                return [Work(Kind.SUM, 2 * read, written)]
            case "MaxPool":
                return self._max_pool(node, read, written)
            case "Resize" | "Upsample" if attribute(node, "mode", "nearest") == "nearest" and written % read == 0:
                return [Work(Kind.POINTWISE, read, written), Work(Kind.BLOCKS, written, written)]
            case "Resize" | "Upsample":
                return [Work(Kind.RESIZE, read, written)]
            case "Concat":
                return [Work(Kind.COPY, size, size) for size in map(self.size, self._copied(node))]
            case "Split":
                parts = [] if self._is_outermost(node, inputs[0]) else output_names(node)
                return [Work(Kind.SLICE, read, self.size(part)) for part in parts]
            case "Slice":
                return [Work(Kind.SLICE, read, written)]
            case "Pad":
                merged = all(reader.op_type == "Conv" for reader in self.view.readers_of(node))
                return [] if merged else [Work(Kind.COPY, read, written)]
            case "SpaceToDepth" | "DepthToSpace":
                return [Work(Kind.BLOCKS, read, written)]
            case "Transpose":
                return [Work(Kind.TRANSPOSE, read, written)]
        return [Work(Kind.SHADER, read, written)]

    def _is_merged(self, op: str, node: ir.Node, inputs: list[str]) -> bool:
        """Whether the layer in front does this one's work too, for nothing."""
        source = self.view.producer(inputs[0])
        if source is None or len(inputs) > 1 or len(self.view.consumers(inputs[0])) > 1:
            return False
        if op == "BatchNormalization" or (op == "Add" and len(source.inputs) == 2):
            return source.op_type in ("Conv", "ConvTranspose", "Gemm", "MatMul")
        if not is_rectifier(node, self.view.constant):
            return False
        if source.op_type == "BatchNormalization":
            return self._is_merged(source.op_type, source, self.view.live_reads(source))
        if source.op_type == "Conv":
            return attribute(source, "group", 1) in (1, self.shapes.get(input_names(source)[0], (0, 0))[1])
        return source.op_type == "Gemm" or (source.op_type == "Add" and self._is_sum(self.view.live_reads(source)))

    def _is_sum(self, inputs: list[str]) -> bool:
        """Whether the cores can add these: two whole tensors of one shape."""
        views = any(self.view.op_of(name) in ("Split", "Concat") for name in inputs)
        return len(inputs) == 2 and self.shapes.get(inputs[0]) == self.shapes.get(inputs[1]) and not views

    def _is_outermost(self, node: ir.Node, whole: str) -> bool:
        """Whether the parts along the node's axis each lie in one piece in memory."""
        shape = self.shapes[whole]
        return math.prod(shape[: attribute(node, "axis", 0) % len(shape)]) == 1

    def _copied(self, concat: ir.Node) -> list[str]:
        """The inputs that their own layers cannot write straight into the result."""
        names = input_names(concat)
        copied = [
            name
            for name in names
            if name in self._joined
            or name not in self.view.live
            or self.view.op_of(name) in ("", "Concat", "Split", *_FREE)
        ]
        self._joined.update(names)
        return copied if self._is_outermost(concat, output_names(concat)[0]) else copied + names

    def _conv(self, node: ir.Node) -> list[Work]:
        source = self.shapes[input_names(node)[0]]
        if node.op_type == "AveragePool":
            shape = (source[1], 1, *attribute(node, "kernel_shape"))
            weights = None
        else:
            shape, weights = self.shapes[input_names(node)[1]], self.view.constant(input_names(node)[1])
        count = math.prod(shape) if weights is None else int(np.count_nonzero(weights))
        return conv_work(source[1], shape, sweeps(node, source[2:], shape[2:]), count) * source[0]

    def _max_pool(self, node: ir.Node, read: int, written: int) -> list[Work]:
        """A large window takes one pass of 3x3 after another."""
        first = (input_names(node)[0], read // written)
        passes = max(1, max(attribute(node, "kernel_shape")) // 2)
        passes -= passes > 1 and first in self._pooled
        self._pooled.add(first)
        return [Work(Kind.POOL, read, read)] * (passes - 1) + [Work(Kind.POOL, read, written)]
