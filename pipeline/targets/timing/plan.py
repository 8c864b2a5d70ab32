"""A whole model as the operations that the compiler is expected to make of it, and where their tensors lie."""

from collections import defaultdict
from dataclasses import dataclass, replace

import onnx

from pipeline.graph.nodes import output_names, reads
from pipeline.graph.view import View
from pipeline.targets.fusions import layers_of
from pipeline.targets.timing.layers import Layers
from pipeline.targets.timing.work import Kind, Timing, Work


@dataclass(frozen=True)
class Step:
    node: str
    op: str
    work: Work
    sources: tuple[int, ...]  # the earlier steps whose results it reads
    result: str = ""  # the layer's first output


def steps_of(model: onnx.ModelProto, timing: Timing) -> list[Step]:
    """Lists the operations in running order. Layers whose shapes are not known, as behind NMS, have none."""
    view = View(model)
    layers, steps = Layers(view, timing), list[Step]()
    writers: dict[str, tuple[int, ...]] = defaultdict(tuple)
    for op, chain in layers_of(view, set(filter(view.is_live, view.nodes)), view.constant):
        inputs, outputs = view.live_reads(chain[0]), list(filter(None, output_names(chain[-1])))
        sources = tuple(dict.fromkeys(at for name in inputs for at in writers[name]))
        known = (
            all(map(layers.size, (*reads(chain[0]), *outputs)))
            if op == "Conv"
            else all(map(layers.size, (*inputs, *outputs)))
        )
        for work in layers.work(op, chain[0 if op == "MatMul" else -1], inputs) if known else ():
            steps.append(Step(chain[-1].name or outputs[0], op, work, sources, outputs[0]))
            sources = (len(steps) - 1, *(sources if op == "Concat" else ()))
        writers.update(dict.fromkeys(outputs, sources))
    return _placed(steps, {at for name in view.outputs for at in writers[name]}, timing.sram)


def _placed(steps: list[Step], outputs: set[int], sram: int) -> list[Step]:
    """Adds the traffic to main memory of the tensors that outlive the step behind their own.

    The compiler keeps such a tensor in the SRAM the more often the smaller it is; but not a port, and seldom a
    Concat's result that has several readers.
    """
    readers: dict[int, list[Step]] = defaultdict(list)
    for step in steps:
        for source in step.sources:
            readers[source].append(step)

    def chance(at: int) -> float:
        joined = [step for step in readers[at] if len(step.sources) > 1]
        if at in outputs or sum(step.work.kind is not Kind.SUM for step in joined) > 1:
            return 1
        return min(1, 2 * steps[at].work.written / sram) if joined or len(readers[at]) > 1 else 0

    chances, placed = [chance(at) for at in range(len(steps))], []
    for step, written in zip(steps, chances, strict=True):
        sizes = [steps[source].work.written + 1 for source in step.sources]
        read = (
            sum(size * chances[at] for size, at in zip(sizes, step.sources, strict=True)) / sum(sizes)
            if sizes
            else 1
        )
        placed.append(replace(step, work=replace(step.work, spilled=(read, written))))
    return placed
