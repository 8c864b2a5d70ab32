"""`prep init`: proposes a config for a model. What the file does not show is marked as a guess."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
import onnx

from pipeline.config.presets import PRESETS, UNKNOWN, with_arithmetic
from pipeline.config.template import Entry, Table
from pipeline.errors import Refused, listed, nearest, quoted
from pipeline.graph.layout import Layouts, image_input
from pipeline.graph.nodes import constant_of, label, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import ImageInput, axes_of, dtype_of, shape_of, shape_text
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.graph.view import View
from pipeline.pictures.fit import Size
from pipeline.targets.boards import BOARDS
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import find_decoder
from pipeline.tasks.recognise import recognise
from pipeline.tasks.task import Preset
from pipeline.verify.samples import lengths_for, noise

# Trained first filters measure 0.001 to 0.03 on pixels of 0 to 255, and 0.4 to 8 on scaled ones.
_RAW_PIXEL_NORM = 0.05
# What stands in front of a network to scale its input.
_IN_FRONT = ops_with(Trait.ARITHMETIC) | {"Cast", "Gather", "Identity", "Transpose"}
_MEANINGS = {
    "color": "rgb, bgr or gray",
    "divide_by": "x = (pixel / divide_by - mean) / std",
    "mean": "in the order of `color`",
    "std": "likewise",
    "fit": "stretch, crop, letterbox or letterbox-center",
    "pad": "the letterbox's grey",
    "crop_fraction": "the share of the picture that is kept",
}


@dataclass(frozen=True)
class Proposal:
    preset: str | None  # the one that was asked for or recognised
    tables: tuple[Table, ...]

    @property
    def guesses(self) -> dict[str, Entry]:
        return {
            f"{table.name}.{key.name}": key
            for table in self.tables
            if table.on
            for key in table.keys
            if key.guess
        }


def propose(model: onnx.ModelProto, model_path: str, images: str | None, asked: str | None) -> Proposal:
    """`model` is as the load stage leaves it. The paths are as the config is to hold them."""
    name = asked and asked.strip().lower()
    if name is not None and name not in PRESETS:
        raise Refused(
            f"--preset: no preset {quoted(asked)}; {nearest(name, PRESETS)} (of {', '.join(PRESETS)})"
        )
    image, input_keys = _image(model)
    task, preset = PRESETS.get(name or "", UNKNOWN)
    size, sample, outputs = _try(model, image, preset)
    if task:
        _require_fitting(str(name), task, model, size, sample)
    elif name := _recognised(model, size, sample, outputs):
        task, preset = PRESETS[name]
        size = _try(model, image, preset)[0]
    preset = _adjusted(preset, model, image, is_guess=not (asked or preset.is_standard))
    channels = axes_of(model, image)["c"]
    pictures = channels in (1, 3) or not isinstance(channels, int)
    if images and not pictures:
        raise Refused(
            f"--images: {quoted(image.name)} has {channels} channels, and pictures have one or three; leave it out"
        )
    alone = len(model.graph.input) == 1
    camera = [Entry("height", 540), Entry("width", 960), Entry("color", "rgb")]
    tables = (
        Table("model", "", [Entry("path", model_path)]),
        Table("input", "the size at which the network runs", input_keys + _size_keys(model, image, size)),
        Table("camera", "what the board supplies; without this, RGB at the network's size", camera, on=False),
        Table(
            "preprocess",
            f"what it was trained on; here, as for {preset.source}",
            _preprocess(preset, channels == 1),
            pictures,
        ),
        Table("outputs", "", _output_keys(task, asked=bool(asked))),
        Table(
            "calibration",
            "pictures like those that the camera will see"
            + ("" if images else "; the toolkit's scripts need them"),
            [
                Entry("images", images or "pictures", "a folder, or a list file"),
                Entry("count", 100, "at most", on=False),
            ],
            on=bool(images),
        ),
        Table(
            "target",
            "" if alone else "off, since the NPU's scripts take a model whose only input is the image",
            [
                Entry("board", "vim3", "or " + ", ".join(list(BOARDS)[1:])),
                Entry("quantization", "uint8", "or int8, int16", on=False),
            ],
            on=alone and isinstance(channels, int),
        ),
    )
    return Proposal(name, tables)


def _image(model: onnx.ModelProto) -> tuple[ImageInput, list[Entry]]:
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


def _try(model: onnx.ModelProto, image: ImageInput, preset: Preset) -> tuple[Size, Tensors, Tensors]:
    """A size at which the model runs, the preset's if it is free to choose, and inputs and outputs of that size."""
    lengths = lengths_for(model, [preset.size])
    sample = noise(model, lengths, 0)
    try:
        outputs = Session(model)(sample)
    except DoesNotRun as reason:
        is_free = not all(isinstance(axes_of(model, image)[side], int) for side in "hw")
        way_out = (
            "none of the usual sizes fits; write a config with the input.height and input.width of its training"
            if is_free
            else "export it again, or mend it with [[edit]] in a config of your own"
        )
        raise Refused(
            f"the model does not run on an input of {shape_text(lengths[image.name])}: {reason}; {way_out}"
        ) from None
    return Size(*(lengths[image.name][image.axis(letter)] for letter in "hw")), sample, outputs


def _require_fitting(name: str, task: str, model: onnx.ModelProto, size: Size, sample: Tensors) -> None:
    try:
        find_decoder(task, model, size, [sample])
    except Refused as refusal:
        raise Refused(
            f"--preset {name} does not fit this model: {refusal.finding}. Without --preset, prep init looks for itself"
        ) from None


def _recognised(model: onnx.ModelProto, size: Size, sample: Tensors, outputs: Tensors) -> str | None:
    """The name of a preset."""
    task = recognise(model, size, {name: values.shape for name, values in sample.items()})
    if task == "classify" and prod(next(iter(outputs.values())).shape[1:]) in (1000, 1001):
        return "imagenet"
    return task


def _adjusted(preset: Preset, model: onnx.ModelProto, image: ImageInput, *, is_guess: bool) -> Preset:
    """With the arithmetic that the model itself points to. Only a guessed preset gives way to mere hints."""
    view = View(model)
    if dtype_of(image_input(model, image.name)) == np.uint8:
        return with_arithmetic(preset, "a network that takes bytes", divide_by=1)
    if scaler := _own_scaling(view, image):
        return with_arithmetic(preset, f"a network that scales its own input ({scaler})", divide_by=1)
    if is_guess and _has_small_first_weights(view):
        return with_arithmetic(
            preset, "a network whose first weights are small enough for 0 to 255", divide_by=1
        )
    if is_guess and image.layout == "nhwc":
        return with_arithmetic(preset, "many TensorFlow networks", mean=127.5, std=127.5)
    return preset


def _own_scaling(view: View, image: ImageInput) -> str | None:
    """The node, if any, with which the model brings pixels of 0 to 255 into a small range."""
    name = image.name
    while len(readers := view.consumers(name)) == 1 and readers[0].op_type in _IN_FRONT:
        node, name = readers[0], output_names(readers[0])[0]
        for constant in map(constant_of, node.inputs):
            if constant is not None and 0 < constant.size <= 3 and node.op_type != "Gather":
                largest = np.abs(constant).max()
                if largest < 0.05 if node.op_type == "Mul" else largest > 20:
                    return label(node)
    return None


def _has_small_first_weights(view: View) -> bool:
    """With its normalisation folded in, a first Conv gives values near 1, so its filters show the input's scale."""
    first = next((node for node in view.nodes if node.op_type == "Conv"), None)
    if first is None or (filters := constant_of(first.inputs[1])) is None:
        return False
    folded = all("Normalization" not in reader.op_type for reader in first.successors())
    return folded and bool(
        np.median(np.linalg.norm(filters.reshape(len(filters), -1), axis=1)) < _RAW_PIXEL_NORM
    )


def _size_keys(model: onnx.ModelProto, image: ImageInput, size: Size) -> list[Entry]:
    axes = axes_of(model, image)
    keys = [
        Entry(name, length, "as exported; another number rebuilds what depends on it", on=False)
        if isinstance(axes[name[0]], int)
        else Entry(name, length, "the model leaves it free, and the NPU needs a number", guess=True)
        for name, length in (("height", size.height), ("width", size.width))
    ]
    return keys if axes["n"] == 1 else [*keys, Entry("batch", 1, "one picture at a time")]


def _preprocess(preset: Preset, grey: bool) -> list[Entry]:
    keys = [Entry(name, value, _MEANINGS[name], guess=True) for name, value in preset.preprocess.items()]
    if grey:
        keys = [
            replace(key, value=round(float(np.mean(key.value)), 3)) if isinstance(key.value, list) else key
            for key in keys
        ]
        keys[0] = Entry("color", "gray", "the input has one channel")
    unset = [Entry(name, value, _MEANINGS[name], on=False) for name, value in (("mean", 0), ("std", 1))]
    return keys + [key for key in unset if key.name not in preset.preprocess]


def _output_keys(name: str | None, *, asked: bool) -> list[Entry]:
    if name:
        why = "the decoder and the measure of accuracy" if asked else "from the outputs' shapes and values"
        task = Entry("task", name, why, guess=not asked)
    else:
        task = Entry("task", "classify", f"none was recognised: {listed(list(TASKS), 'or')}", on=False)
    return [
        task,
        Entry("cut", "auto", "keeps from the NPU what 8 bits would ruin; that part becomes tail.onnx"),
    ]
