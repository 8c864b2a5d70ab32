"""A model's inputs and outputs, as the manifest lists them and the board prints them."""

import onnx

from pipeline.graph.layout import Layouts
from pipeline.graph.ports import ImageInput, dtype_of, shape_of, static
from pipeline.output.manifest import Port
from pipeline.portable.preprocessing import Layout


def describe(
    model: onnx.ModelProto, image: ImageInput | None = None
) -> tuple[tuple[Port, ...], tuple[Port, ...]]:
    """The inputs and the outputs. `image` gives a layout that is already settled."""
    layouts = Layouts(model)
    inputs = tuple(
        _port(info, image.layout if image and image.name == info.name else layouts.of_input(info.name).layout)
        for info in model.graph.input
    )
    return inputs, tuple(_port(info, layouts.of_output(info.name).layout) for info in model.graph.output)


def _port(info: onnx.ValueInfoProto, layout: Layout | None) -> Port:
    shape = shape_of(info)
    lengths = static(shape)
    dtype = dtype_of(info).name if info.type.tensor_type.elem_type else "not a tensor"
    return Port(info.name, shape or (), layout, None if lengths is None else lengths[::-1], dtype)
