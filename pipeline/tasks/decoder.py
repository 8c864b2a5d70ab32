"""A task bound to one model. The form of its outputs is decided here, once, and everything else is told."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic import TypeAdapter, ValidationError

from pipeline.codegen.as_python import Compiled, compiled
from pipeline.codegen.values import Program, inputs_of
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.ports import dtype_of, shape_text
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import View
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Manifest
from pipeline.pictures.fit import Size
from pipeline.tasks import TASKS
from pipeline.tasks.scores import kind_by_graph
from pipeline.tasks.task import OutputSamples, Task, UnfitOutputs


@dataclass(frozen=True, eq=False)
class Decoder:
    """Decodes the outputs of a model whose network runs at the size `network`, through `tail` after a cut.

    Detections that score under `least_score` are dropped. The default is low, so that agreement does not jump
    when one crosses it; COCO AP is scored with 0.01, and `Detections.above` picks those to show.
    """

    task: Task
    form: Any
    network: Size
    tail: onnx.ModelProto | None = None
    least_score: float = 0.05

    def __call__(self, outputs: Tensors) -> Any:
        """The task's result for the first picture of the batch."""
        arrays = _arrays(self._run_tail(outputs) if self._run_tail else outputs)
        to_parts = _compiled(self, tuple(array.shape for array in arrays))
        return self.task.to_result(to_parts(arrays), self.least_score)

    def program(self, shapes: Iterable[tuple[int, ...]]) -> Program:
        """From the tail's results, which have these shapes, to the parts that the task's result is made of."""
        inputs = inputs_of(shapes)
        parts = self.task.to_parts(self.form, inputs, self.network)
        return Program(inputs, parts, {value: name for name, value in parts.items()})

    def unread(self, results: Tensors) -> list[str]:
        """Those of the tail's results that the task makes no use of."""
        arrays = {name: value for name, value in results.items() if isinstance(value, np.ndarray)}
        program = self.program(value.shape for value in arrays.values())
        used = set(program.steps())
        return [name for name, value in zip(arrays, program.inputs, strict=True) if value not in used]

    @cached_property
    def _run_tail(self) -> Session | None:
        return None if self.tail is None else Session(self.tail)


@lru_cache(maxsize=4)
def _compiled(decoder: Decoder, shapes: tuple[tuple[int, ...], ...]) -> Compiled:
    """Only after NMS do the shapes vary from one picture to the next."""
    return compiled(decoder.program(shapes))


def find_decoder(name: str, model: onnx.ModelProto, network: Size, samples: Iterable[Tensors]) -> Decoder:
    """Decides the form from the model's graph and from its outputs for these inputs."""
    runs = list(map(Session(model), samples))
    sampled = _sampled(model, network, runs)
    try:
        return Decoder(TASKS[name], TASKS[name].find_form(sampled), network)
    except UnfitOutputs as wanted:
        given = ", ".join(
            f"{quoted(output)} {shape_text(value.shape) if isinstance(value, np.ndarray) else 'not a tensor'}"
            for output, value in runs[0].items()
        )
        other = _usual_task(sampled)
        way_out = f"set it to {quoted(other)}" if other else "choose another task or leave the key out"
        finding = f"{quoted(name)} takes {wanted}; at {network} the model gives {given}; {way_out}"
        raise Refused(finding, key="outputs.task") from None


def recognise(model: onnx.ModelProto, network: Size, lengths: Mapping[str, tuple[int, ...]]) -> str | None:
    """The task that the outputs point to, for inputs of these lengths; None where they point to none."""
    rng = np.random.default_rng(0)
    feeds = {
        port.name: rng.random(lengths[port.name], np.float32).astype(dtype_of(port))
        for port in model.graph.input
    }
    with suppress(DoesNotRun):
        return _usual_task(_sampled(model, network, [Session(model)(feeds)]))
    return None


def open_decoder(folder: Path, manifest: Manifest, inputs: Iterable[np.ndarray] = ()) -> Decoder | None:
    """That of an output folder. Where an older manifest has no form, it is decided from `inputs` of model.onnx."""
    if not (manifest.task and manifest.preprocessing):
        return None
    network = manifest.preprocessing.network
    tail = read_model(folder / paths.TAIL) if (folder / paths.TAIL).is_file() else None
    if manifest.task in TASKS and manifest.output_form is None:
        model = read_model(folder / paths.MODEL)
        samples = ({manifest.inputs[0].name: values} for values in inputs)
        found = find_decoder(
            manifest.task, tail or model, network, map(Session(model), samples) if tail else samples
        )
        return Decoder(found.task, found.form, network, tail)
    try:
        task = TASKS[manifest.task]
        return Decoder(task, TypeAdapter(task.form).validate_python(manifest.output_form), network, tail)
    except (KeyError, ValidationError):
        raise Refused(
            f"{quoted(folder / paths.MANIFEST)} has a task or a form of output that this prep does not know; "
            f"upgrade prep, or {AGAIN}"
        ) from None


def _usual_task(sampled: OutputSamples) -> str | None:
    for task in TASKS.values():
        with suppress(UnfitOutputs):
            if sampled.outputs and task.is_usual(sampled) and task.find_form(sampled):
                return task.name
    return None


def _sampled(model: onnx.ModelProto, network: Size, runs: Sequence[Tensors]) -> OutputSamples:
    view = View(model)
    kinds = [kind_by_graph(view, name) for name, value in runs[0].items() if isinstance(value, np.ndarray)]
    return OutputSamples(network, list(map(_arrays, runs)), kinds)


def _arrays(outputs: Tensors) -> list[np.ndarray]:
    """An output may also be a sequence or a map, which no task reads."""
    return [value for value in outputs.values() if isinstance(value, np.ndarray)]
