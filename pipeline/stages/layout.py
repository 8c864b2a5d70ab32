"""Settles which input is the image, and whether it is NCHW or NHWC. The model stays as it is."""

import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.layout import Layouts, image_input
from pipeline.graph.ports import ImageInput, shape_of, shape_text
from pipeline.pictures.preprocessing import Layout


def settle(model: onnx.ModelProto, name: str | None, stated: Layout | None) -> tuple[ImageInput, str]:
    """The input, and the evidence for its layout."""
    info = image_input(model, name)
    evidence = Layouts(model).of_input(info.name)
    subject = f"{quoted(info.name)} ({shape_text(shape_of(info))})"
    if evidence.layout and stated and evidence.layout != stated:
        raise Refused(
            f"input.layout: {subject} is {evidence.layout}, not {stated}: {evidence.why}. Remove the key; "
            "to give the model frames in another layout, set camera.layout"
        )
    if evidence.layout:
        return ImageInput(info.name, evidence.layout), f"{evidence.layout.upper()}: {evidence.why}"
    if stated:
        return ImageInput(info.name, stated), f"{stated.upper()}, as input.layout says"
    raise Refused(
        f"input.layout: the graph does not show the layout of {subject}, since {evidence.why}; "
        'set it to "nchw" or "nhwc"'
    )
