"""Which task a model's outputs point to."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from pipeline.graph.layout import Layouts
from pipeline.graph.ports import dtype_of
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import View
from pipeline.portable.fit import Size
from pipeline.tasks import TASKS, candidates
from pipeline.tasks.scores import kind_by_graph
from pipeline.tasks.stated import stated_in
from pipeline.tasks.task import OutputSamples, Task, UnfitNames, UnfitOutputs


def sample_outputs(model: onnx.ModelProto, network: Size, samples: Iterable[Tensors]) -> OutputSamples:
    """Runs the model on these inputs."""
    samples = list(samples)
    view, runs = View(model), [tensors_in(outputs) for outputs in map(Session(model), samples)]
    return OutputSamples(
        network,
        [list(run.values()) for run in runs],
        list(runs[0]),
        [kind_by_graph(view, name) for name in runs[0]],
        frozenset(node.op_type for node in view.nodes if view.is_live(node)),
        stated_in(model),
        next((len(values) for values in samples[0].values() if np.ndim(values) == 4), 1),
        channel_axes=_channel_axes(model, runs[0]),
    )


def _channel_axes(model: onnx.ModelProto, outputs: Tensors) -> dict[int, int]:
    """Follows the graph only for the outputs that have the same shape in both layouts."""
    alike = {
        place: name
        for place, (name, output) in enumerate(outputs.items())
        if output.ndim == 4 and len(set(output.shape[1:])) == 1
    }
    if not alike:
        return {}
    layouts = Layouts(model)
    found = {place: layouts.of_output(name).layout for place, name in alike.items()}
    return {place: layout.index("c") for place, layout in found.items() if layout}


def tensors_in(outputs: Tensors) -> Tensors:
    """An output may also be a sequence or a map, which no task reads."""
    return {name: value for name, value in outputs.items() if isinstance(value, np.ndarray)}


def recognise(model: onnx.ModelProto, network: Size, lengths: Mapping[str, tuple[int, ...]]) -> str | None:
    """The task that the file states or that its outputs point to, for inputs of these lengths."""
    rng = np.random.default_rng(0)
    feeds = {
        port.name: rng.random(lengths[port.name], np.float32).astype(dtype_of(port))
        for port in model.graph.input
    }

    def on_picture(grey: np.ndarray) -> Sequence[np.ndarray]:
        """As values from -1 to 1, in every channel of each input that has its size."""
        pictures = {
            name: np.broadcast_to(plane, values.shape).astype(values.dtype)
            for name, values in feeds.items()
            for plane in (2 * grey - 1, 2 * grey[..., None] - 1)
            if values.ndim == 4 and values.shape[-plane.ndim :][:2] == grey.shape
        }
        return list(tensors_in(Session(model)(feeds | pictures)).values())

    with suppress(DoesNotRun):
        for part in _whole_and_before_nms(model):
            if name := usual_task(replace(sample_outputs(part, network, [feeds]), on_picture=on_picture)):
                return name
    return None


def _whole_and_before_nms(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    yield model
    view = View(model)
    for tensors in (*candidates.tables(view, candidates.SUPPRESSING), *candidates.boxes_and_scores(view)):
        yield candidates.up_to(view, tensors)


def usual_task(sampled: OutputSamples) -> str | None:
    return evident_task(sampled) or _first_fitting(sampled, lambda task: task.is_usual(sampled))


def evident_task(sampled: OutputSamples) -> str | None:
    """One that the file states, or that its outputs leave little doubt of."""
    stated = _first_fitting(
        sampled, lambda task: task.name == sampled.stated.task and _takes_names(task, sampled)
    )
    return stated or _first_fitting(sampled, lambda task: task.is_evident(sampled))


def _takes_names(task: Task, sampled: OutputSamples) -> bool:
    """A list of names is all that states the task "text", so the outputs must have a class for each."""
    try:
        return sampled.stated.is_whole or task.class_names(task.find_form(sampled), sampled) is not None
    except UnfitNames:
        return False


def _first_fitting(sampled: OutputSamples, is_wanted: Callable[[Task], bool]) -> str | None:
    for task in TASKS.values() if sampled.outputs else ():
        with suppress(UnfitOutputs):
            if is_wanted(task) and task.find_form(sampled):
                return task.name
    return None
