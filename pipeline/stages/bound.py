"""The config's task bound to the network, as the task's stage decided it."""

import onnx
from pydantic import TypeAdapter

from pipeline.graph.view import View
from pipeline.stages.state import State
from pipeline.tasks import TASKS
from pipeline.tasks.candidates import up_to
from pipeline.tasks.decoder import Decoder


def bound_task(state: State) -> tuple[onnx.ModelProto, Decoder] | None:
    """The part of the model whose outputs the task reads, and their decoder. It holds until the cut.

    The decoder gives all classes, whatever `outputs.classes` keeps, since they all show what the outputs mean.
    """
    model, name, form = state.model, state.config.outputs.task, state.output_form
    if not (name and state.image):
        return None
    network = state.sampling.size(model, state.image)
    if before := state.before_nms:
        model, name, form = up_to(View(model), before.tensors), before.task, before.form
    task = TASKS[name]
    decoder = Decoder(task, TypeAdapter(task.form).validate_python(form), network, names=state.names)
    return model, decoder.keeping(())
