"""Makes an image input of bytes a float32 input of the same pixels, which the later stages and the toolkit need.

The NPU still gets bytes: quantized to uint8, an input of 0 to 255 has scale 1.
"""

import copy

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.nodes import label, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import dtype_of
from pipeline.graph.runtime import Tensors
from pipeline.graph.shapes import with_shapes
from pipeline.graph.view import MEASURES, View
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome, Same

_ANY_TYPE = ops_with(Trait.RESHAPES | Trait.PARTS) | {"Transpose"}


def run(state: State) -> Step:
    old, image, section = state.model, state.image, state.config.preprocess
    if not (image and (section or state.config.camera)):
        return Step()
    position = [port.name for port in old.graph.input].index(image.name)
    if dtype_of(old.graph.input[position]) != np.uint8:
        return Step()
    if section and (section.divide_by != 1 or any(section.mean) or set(section.std) != {1}):
        raise Refused(
            f"preprocess: {quoted(image.name)} takes bytes, so the model does its own arithmetic; "
            "leave out divide_by, mean and std"
        )
    _require_cast(View(old), image.name, image.name)
    new = copy.deepcopy(old)
    new.graph.input[position].type.tensor_type.elem_type = onnx.TensorProto.FLOAT

    def as_type(inputs: Tensors, dtype: type) -> Tensors:
        return inputs | {image.name: inputs[image.name].astype(dtype)}

    claim = Same(lambda inputs: as_type(inputs, np.uint8), says="same on whole pixels", takes_more=True)
    return Step(
        Outcome(with_shapes(new), claim, (f"{quoted(image.name)} made float32, still 0 to 255",)),
        sampler=lambda _: [as_type(sample, np.float32) for sample in state.sampling.of_network(old)],
    )


def _require_cast(view: View, name: str, image: str) -> None:
    """The bytes may only be moved about before they become floats."""
    for node in view.consumers(name):
        if node.op_type in _ANY_TYPE and set(output_names(node)).isdisjoint(view.outputs):
            for output in output_names(node):
                _require_cast(view, output, image)
        elif node.op_type not in ("Cast", *MEASURES):
            raise Refused(
                f"input {quoted(image)}: {label(node)} computes with its bytes, and [preprocess] and [camera] "
                "need floats; export the model with a float32 input"
            )
