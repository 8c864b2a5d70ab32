"""A task bound to one model. The form of its outputs is decided here, once, and everything else is told."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import onnx
from pydantic import TypeAdapter, ValidationError

from pipeline.codegen.as_python import Compiled, compiled
from pipeline.codegen.values import Program, Value, inputs_of
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.ports import shape_text
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.view import View
from pipeline.output import paths
from pipeline.output.manifest import AGAIN, Manifest
from pipeline.portable.boxes import MOST_DETECTIONS
from pipeline.portable.decode import Decoding, Names, Parts
from pipeline.portable.fit import Size
from pipeline.tasks import TASKS
from pipeline.tasks.candidates import up_to
from pipeline.tasks.recognise import sample_outputs, tensors_in, usual_task
from pipeline.tasks.stated import Stated
from pipeline.tasks.task import LEAST_SCORE, OutputSamples, Setting, Task, UnfitNames, UnfitOutputs


@dataclass(frozen=True, eq=False)
class Decoder:
    """Decodes the outputs of a model whose network runs at the size `network`, through `tail` after a cut.

    Detections that score under `least_score` are dropped. COCO AP is scored with 0.01, and people are shown
    those from the task's `least_shown`.
    """

    task: Task
    form: Any
    network: Size
    tail: onnx.ModelProto | None = None  # where it holds NMS, only as far as the candidates
    least_score: float = LEAST_SCORE
    iou: float | None = None  # in the place of the form's own
    names: Names = ()
    most_results: int = MOST_DETECTIONS

    def __call__(self, outputs: Tensors) -> Any:
        """Returns the task's result for the first picture of the batch."""
        return self.result_of(self.parts(outputs))

    def parts(self, outputs: Tensors) -> Parts:
        arrays = list(self.through_tail(outputs).values())
        names, to_parts = _compiled(
            self.task.to_parts, self.form, self.network, tuple(array.shape for array in arrays)
        )
        return dict(zip(names, to_parts(arrays), strict=True))

    def result_of(self, parts: Parts) -> Any:
        decoding = Decoding(self.network, self.least_score, self.nms_iou, self.names, self.most_results)
        return self.task.to_result(parts, decoding)

    @property
    def nms_iou(self) -> float | None:
        """Returns the overlap for NMS, or None where no NMS is done."""
        usual = getattr(self.form, "iou", None)
        return usual if usual is None or self.iou is None else self.iou

    @property
    def kept_classes(self) -> tuple[int, ...]:
        """Returns the classes of `outputs.classes` by number, or none where all are decoded."""
        return tuple(getattr(self.form, "kept_classes", ()))

    def keeping(self, classes: tuple[int, ...]) -> "Decoder":
        """Returns a decoder that gives only these classes, or all classes for an empty tuple."""
        return (
            self
            if classes == self.kept_classes
            else replace(self, form=replace(self.form, kept_classes=classes))
        )

    def class_count(self, outputs: Tensors) -> int | None:
        """Returns the number of classes, or None where neither the names nor these outputs show it."""
        return len(self.names) or self.task.class_count(self.form, list(self.through_tail(outputs).values()))

    def through_tail(self, outputs: Tensors) -> Tensors:
        return tensors_in(self._run_tail(outputs) if self._run_tail else outputs)

    def program(self, shapes: Iterable[tuple[int, ...]]) -> Program:
        """Returns the program from the tail's results, which have these shapes, to the task's parts."""
        return _program(self.task.to_parts, self.form, self.network, shapes)

    def unread(self, results: Tensors) -> list[str]:
        """Names those of the tail's results that the task makes no use of."""
        arrays = tensors_in(results)
        program = self.program(value.shape for value in arrays.values())
        used = set(program.steps())
        return [name for name, value in zip(arrays, program.inputs, strict=True) if value not in used]

    @cached_property
    def _run_tail(self) -> Session | None:
        return None if self.tail is None else Session(self.tail)


def _program(
    to_parts: Callable[..., dict[str, Value]], form: Any, network: Size, shapes: Iterable[tuple[int, ...]]
) -> Program:
    inputs = inputs_of(shapes)
    parts = to_parts(form, inputs, network)
    return Program(inputs, parts, {value: name for name, value in parts.items()})


@lru_cache(maxsize=256)  # `prep init` tries many forms side by side.
def _compiled(
    to_parts: Callable[..., dict[str, Value]], form: Any, network: Size, shapes: tuple[tuple[int, ...], ...]
) -> tuple[list[str], Compiled]:
    """Returns the parts' names, and what computes them. Only after NMS do the shapes vary between pictures."""
    program = _program(to_parts, form, network, shapes)
    return list(program.outputs), compiled(program)


def find_decoder(
    name: str,
    model: onnx.ModelProto,
    network: Size,
    samples: Iterable[Tensors],
    keys: Mapping[str, Setting] | None = None,
    classes: tuple[int, ...] = (),
) -> Decoder:
    """Decides the form from the model's graph, from its outputs for these inputs, and from the task's keys."""
    return decoder_for(
        name, replace(sample_outputs(model, network, samples), keys=keys or {}, classes=classes)
    )


def decoder_for(name: str, sampled: OutputSamples) -> Decoder:
    """Binds a task to sampled outputs. It leaves out stated names that are not as many as the classes."""
    task = TASKS[name]
    try:
        form = task.find_form(sampled)
    except UnfitOutputs as wanted:
        pairs = zip(sampled.names, sampled.outputs, strict=True)
        given = ", ".join(f"{quoted(output)} {shape_text(value.shape)}" for output, value in pairs)
        other = usual_task(sampled)
        way_out = f"set it to {quoted(other)}" if other else "choose another task or leave the key out"
        finding = (
            f"{quoted(name)} takes {wanted}; at {sampled.network} the model gives {given or 'no tensor'}"
        )
        raise Refused(f"{finding}; {way_out}", key="outputs.task") from None
    try:
        names = task.class_names(form, sampled)
    except UnfitNames:
        names = task.class_names(form, replace(sampled, stated=Stated()))
    return Decoder(task, form, sampled.network, names=tuple(names)).keeping(sampled.classes)


def open_decoder(folder: Path, manifest: Manifest) -> Decoder | None:
    """Returns the decoder of an output folder, or None if it has no task."""
    if not (manifest.task and manifest.preprocessing):
        return None
    network, name, form = manifest.preprocessing.network, manifest.task, manifest.output_form
    tail = read_model(folder / paths.TAIL) if (folder / paths.TAIL).is_file() else None
    if tail and (before := manifest.before_nms):
        name, form, tail = before.task, before.form, up_to(View(tail), before.tensors)
    try:
        task = TASKS[name]
        return Decoder(
            task, TypeAdapter(task.form).validate_python(form), network, tail, names=manifest.names
        )
    except (KeyError, ValidationError):
        raise Refused(
            f"{quoted(folder / paths.MANIFEST)} has a task or a form of output that this prep does not know; "
            f"upgrade prep, or {AGAIN}"
        ) from None
