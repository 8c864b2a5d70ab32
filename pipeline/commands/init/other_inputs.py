"""Guesses `input.constants` for the usual inputs beside the image, so that boxes come out in the network's pixels."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np
import onnx

from pipeline.config.recipes import ASPECTS
from pipeline.config.schema import InputSection
from pipeline.config.template import Entry, Table
from pipeline.errors import listed, quoted
from pipeline.graph.ports import ImageInput, dtype_of, shape_of
from pipeline.graph.runtime import DoesNotRun, Session
from pipeline.stages import constants
from pipeline.tasks.recognise import tensors_in
from pipeline.tasks.task import Preset, Setting
from pipeline.verify.samples import lengths_for, noise

_TABLE = "input.constants"
_PADDED = ("image_shape", "im_info")  # The exports that have these inputs expect a letterbox.
_SIZE_NAMES = r"size|shape|(^|_)(hw|wh)$"
_HEIGHT_FIRST = ("im_shape", "image_shape")  # in Paddle's and Keras's exports, whatever their boxes' order
_PROBE = 1000  # pixels; any size shows which columns follow it


def without_other_inputs(
    model: onnx.ModelProto, image: ImageInput
) -> tuple[onnx.ModelProto, tuple[Table, ...], tuple[str, ...]]:
    """Returns the model with the guessed constants in it, the config's table if it needs one, and any warning."""
    others = [info for info in model.graph.input if info.name != image.name]
    if not others:
        return model, (), ()
    guesses = {info.name: guess for info in others if (guess := _guess(model, info))}
    unknown = [info.name for info in others if info.name not in guesses]
    entries = [Entry(_key(name), value, why, guess=True) for name, (value, why) in guesses.items()]
    entries += [
        Entry(_key(name), 0, "give the value that your own code feeds it", on=False) for name in unknown
    ]
    why = 'values for the other inputs; "height" and "width" stand for the size at which the network runs'
    table = Table(_TABLE, why, entries, on=bool(guesses))
    if guesses:
        values = {name: value for name, (value, _) in guesses.items()}
        asked = InputSection(name=image.name, layout=image.layout, constants=values)
        model = constants.apply(model, asked).model
    if not unknown:
        return model, (table,), ()
    warning = (
        f"[target] is commented out, since the model also takes {listed(list(map(quoted, unknown)))}. "
        "Give every input but the image a value under [input.constants], and then switch [target] on."
    )
    return model, (table,), (warning,)


def with_implied_fit(preset: Preset, tables: Sequence[Table]) -> Preset:
    """Returns the preset with a stretch if the graph scales its boxes back itself, since that undoes no padding."""
    names = {name for table in tables if table.name == _TABLE for name in table.values}
    if not names.difference(_PADDED):
        return preset
    rest = {key: value for key, value in preset.preprocess.items() if key not in ASPECTS["fit"]}
    return replace(preset, preprocess=rest | {"fit": "stretch"})


def _key(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name, re.ASCII) else json.dumps(name, ensure_ascii=False)


def _guess(model: onnx.ModelProto, info: onnx.ValueInfoProto) -> tuple[Setting, str] | None:
    """Returns a value and the reason for it, going by the input's name and shape."""
    name, shape = info.name.lower(), shape_of(info) or ()
    if len(shape) not in (1, 2) or dtype_of(info).kind not in "fi":
        return None
    if "scale" in name and shape[-1] in (1, 2, 4):
        return [1] * int(shape[-1] or 1), "prep itself scales the results back to the picture"
    if name == "im_info" and shape[-1] == 3:
        return [
            "height",
            "width",
            1,
        ], "the size and the scale, so that boxes come out in the network's pixels"
    if not re.search(_SIZE_NAMES, name) or shape[-1] != 2:
        return None
    is_width_first = name not in _HEIGHT_FIRST and _first_scales_x(model, info.name)
    sides = ["width", "height"] if is_width_first else ["height", "width"]
    return sides, "so that boxes come out in the network's pixels"


def _first_scales_x(model: onnx.ModelProto, name: str) -> bool:
    """Doubles each of the two sizes in turn. Boxes begin with x, so the width changes the earlier column."""
    lengths = lengths_for(model)
    inputs = noise(model, lengths, 0)
    inputs |= {other: np.ones_like(value) for other, value in inputs.items() if value.ndim <= 2}
    with suppress(DoesNotRun):
        session = Session(model)
        plain, *doubled = (
            tensors_in(session(inputs | {name: (inputs[name] * _PROBE * factors).astype(inputs[name].dtype)}))
            for factors in ([1, 1], [2, 1], [1, 2])
        )
        for output, before in plain.items():
            afters = [run[output] for run in doubled]
            if before.ndim < 2 or not before.size or any(after.shape != before.shape for after in afters):
                continue
            first, second = ((after != before).reshape(-1, before.shape[-1]).any(axis=0) for after in afters)
            if first.any() and second.any() and not (first & second).any():
                return bool(first.argmax() < second.argmax())
    return False
