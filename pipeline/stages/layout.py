"""Settles which input is the image, and whether it is NCHW or NHWC. The model stays as it is."""

import onnx

from pipeline.config.schema import Config, InputSection
from pipeline.errors import Refused, quoted
from pipeline.graph.layout import settle
from pipeline.graph.ports import ImageInput, axes_of, shape_text, shapes
from pipeline.stages.state import State, Step
from pipeline.verify.claims import Outcome


def run(state: State) -> Step:
    config, asked = state.config, state.config.input or InputSection()
    try:
        image, evidence = settle(state.model, asked.name, asked.layout)
    except Refused:
        if config.input or config.camera or config.preprocess or config.target or config.outputs.task:
            raise
        return Step()  # nothing in the config needs an image
    _require_fitting(config, state.model, image)
    return Step(Outcome(state.model, notes=(evidence,)), {"image": image, "network_image": image})


def _require_fitting(config: Config, model: onnx.ModelProto, image: ImageInput) -> None:
    """Refuses, before any long work, a config that this model's input cannot meet."""
    asked, axes = config.input or InputSection(), axes_of(model, image)
    subject = f"{quoted(image.name)} ({shape_text(shapes(model)[image.name])})"
    if (section := config.preprocess) and isinstance(axes["c"], int) and axes["c"] != section.channels:
        way_out = {1: 'use "gray"', 3: 'use "rgb" or "bgr"'}.get(axes["c"], "prep prepares one or three")
        raise Refused(
            f"preprocess.color: {subject} has {axes['c']} channels, not {section.channels}; {way_out}"
        )
    if not (config.target or config.calibration):
        return
    needs = "[target]" if config.target else "[calibration]"
    for key, length in (("height", asked.height or axes["h"]), ("width", asked.width or axes["w"])):
        if not isinstance(length, int):
            raise Refused(
                f"input.{key}: {subject} has a free {key}, and {needs} needs a fixed one; set a number"
            )
    if not isinstance(axes["c"], int):
        raise Refused(f"model.path: {subject} has a free number of channels; export it with a fixed one")
    if config.calibration and (asked.batch or (axes["n"] if isinstance(axes["n"], int) else 1)) != 1:
        raise Refused("input.batch: calibration files hold one picture each; set input.batch = 1")
    if config.target and (others := [info.name for info in model.graph.input if info.name != image.name]):
        raise Refused(
            f"target: the model also has the input {', '.join(map(quoted, others))}, and prep converts models "
            "whose only input is the image; give its value in input.constants, or remove [target]"
        )
