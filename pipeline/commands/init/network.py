"""Which input is the image, the size to run at, and the preset that the outputs point to at that size."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from math import prod

import onnx

from pipeline.config.presets import PRESETS, UNKNOWN
from pipeline.config.template import Entry
from pipeline.errors import Refused
from pipeline.graph.layout import Layouts, image_input
from pipeline.graph.ports import ImageInput, axes_of, shape_of, shape_text
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.portable.fit import Size
from pipeline.stages.size import stage as size_stage
from pipeline.tasks import TASKS
from pipeline.tasks.classify import IMAGENET_CLASSES
from pipeline.tasks.recognise import recognise, tensors_in
from pipeline.tasks.stated import stated_in
from pipeline.verify.samples import lengths_for, noise


@dataclass(frozen=True)
class Network:
    model: onnx.ModelProto  # it runs at `size`
    size: Size
    preset: str | None
    output_shapes: tuple[tuple[int, ...], ...]
    warnings: tuple[str, ...] = ()


def find_image(model: onnx.ModelProto) -> tuple[ImageInput, list[Entry]]:
    candidates = [info for info in model.graph.input if len(shape_of(info) or ()) == 4]
    info = candidates[0] if candidates else image_input(model)
    keys = (
        [Entry("name", info.name, "the first of several image inputs", guess=True)]
        if len(candidates) > 1
        else []
    )
    if layout := Layouts(model).of_input(info.name).layout:
        return ImageInput(info.name, layout), keys
    shape = shape_of(info) or ()
    image = ImageInput(info.name, "nhwc" if shape[3] in (1, 3) and shape[1] not in (1, 3) else "nchw")
    return image, [
        *keys,
        Entry("layout", image.layout, "from the lengths alone; the graph does not show it", guess=True),
    ]


def find_network(
    model: onnx.ModelProto, image: ImageInput, preset: str | None, sides: Mapping[str, int]
) -> Network:
    """`preset` and `sides`, which may hold a height and a width, are what the user asked for."""
    if len(sides) == 2:
        return _resized(model, image, preset, Size(**sides))
    found = _at_usual_size(model, image, preset)
    if sides:
        return _resized(model, image, preset, found.size._replace(**sides))
    task, usual = PRESETS.get(found.preset or "", UNKNOWN)
    if not task or max(found.size.height, found.size.width) >= TASKS[task].least_side:
        return found
    finding = f"The model is declared at {found.size}, which is too small to find anything in"
    try:
        larger = _resized(model, image, found.preset, usual.size)
    except Refused:
        return replace(found, warnings=(f"{finding}; give --height and --width, or export it again.",))
    return replace(
        larger,
        warnings=(f"{finding}. The config has {usual.size}; choose another with --height and --width.",),
    )


def _at_usual_size(model: onnx.ModelProto, image: ImageInput, preset: str | None) -> Network:
    """Free sides get the size that the file states, or else the preset's, if the model runs at it."""
    stated = stated_in(model)
    preferred = filter(None, [stated.size, PRESETS.get(preset or stated.task or "", UNKNOWN)[1].size])
    is_free = not all(isinstance(axes_of(model, image)[side], int) for side in "hw")
    way_out = (
        "none of the usual sizes fits; give the --height and --width of its training"
        if is_free
        else "export it again, or mend it with [[edit]] in a config of your own"
    )
    found = _tried(model, image, preset, list(preferred), way_out)
    return _at_usual_size(model, image, found.preset) if is_free and found.preset != preset else found


def _resized(model: onnx.ModelProto, image: ImageInput, preset: str | None, size: Size) -> Network:
    try:
        if all(isinstance(length, int) for length in axes_of(model, image).values()):
            # A new batch is checked by running the old one, which is quicker before the sides grow.
            model = size_stage.apply(model, image, height=None, width=None, batch=1).model
        model = size_stage.apply(model, image, height=size.height, width=size.width, batch=1).model
    except Refused as refusal:
        raise Refused(
            str(refusal).replace("input.height", "--height").replace("input.width", "--width")
        ) from None
    return _tried(model, image, preset, [size], "give another --height and --width")


def _tried(
    model: onnx.ModelProto, image: ImageInput, preset: str | None, sizes: list[Size], way_out: str
) -> Network:
    lengths = lengths_for(model, sizes)
    try:
        outputs = Session(model)(noise(model, lengths, 0))
    except DoesNotRun as reason:
        shape = shape_text(lengths[image.name])
        raise Refused(f"the model does not run on an input of {shape}: {reason}; {way_out}") from None
    size = Size(*(lengths[image.name][image.axis(letter)] for letter in "hw"))
    name = preset or recognise(model, size, lengths)
    if name == "classify" and stated_in(model).task == name and stated_in(model).is_whole:
        name = "yolo-cls"
    elif (
        name == "classify" and not preset and prod(next(iter(outputs.values())).shape[1:]) in IMAGENET_CLASSES
    ):
        name = "imagenet"
    return Network(model, size, name, tuple(output.shape for output in tensors_in(outputs).values()))
