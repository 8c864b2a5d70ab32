"""Inputs to check a model on: seeded noise, and real pictures where there are any."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product

import cv2
import numpy as np
import onnx

from pipeline import limits
from pipeline.errors import Refused, quoted
from pipeline.graph.ports import Shape, dtype_of, shape_of, shape_text, static
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.portable.fit import Size
from pipeline.portable.preprocessing import Preprocessing

Lengths = dict[str, tuple[int, ...]]

# For free axes. The first is not square. The others are for models that only claim to take any size, and the
# strips for those that read a line of text.
_SIZES = (Size(128, 192), *(Size(side, side) for side in (224, 256, 320, 416, 512, 640)), Size(480, 640))
_STRIPS = tuple(Size(height, 320) for height in (48, 32, 64))
_UNDEFINED_BELOW_0 = frozenset({"Acos", "Asin", "Log", "Pow", "ReduceLogSum", "Sqrt"})


def lengths_for(
    model: onnx.ModelProto, preferred: Sequence[Size] = (), batches: Sequence[int] = (1,)
) -> Lengths:
    """A shape for each input. Free axes get the first lengths at which the model runs."""
    declared = {info.name: _declared(info) for info in model.graph.input}
    candidates = _candidates(declared, (*preferred, *_SIZES, *_STRIPS), batches)
    if len(candidates) > 1:
        with suppress(DoesNotRun):
            session = Session(model)
            for lengths in candidates:
                with suppress(DoesNotRun):
                    session(noise(model, lengths, 0))
                    return lengths
    return candidates[0]


def _declared(info: onnx.ValueInfoProto) -> Shape:
    if (shape := shape_of(info)) is None or not info.type.tensor_type.elem_type:
        raise Refused(f"input {quoted(info.name)} is not a tensor with a shape; export the model with one")
    limits.require_small_input(f"input {quoted(info.name)} ({shape_text(shape)})", shape)
    return shape


def _candidates(declared: dict[str, Shape], sizes: Sequence[Size], batches: Sequence[int]) -> list[Lengths]:
    seen: list[Lengths] = []
    for batch, size, channels_last in product(batches, sizes, (False, True)):
        lengths = {name: _filled(shape, size, batch, channels_last) for name, shape in declared.items()}
        if lengths not in seen:
            seen.append(lengths)
    return seen


def _filled(shape: Shape, size: Size, batch: int, channels_last: bool) -> tuple[int, ...]:
    if (fixed := static(shape)) is not None:
        return fixed
    guess: tuple[int, ...] = (batch, *[1] * (len(shape) - 1))
    if len(shape) == 4:
        # Where only one of the two channel axes has a length, the other is not worth a try.
        if isinstance(shape[1], int) != isinstance(shape[3], int) and not isinstance(shape[2], int):
            channels_last = isinstance(shape[3], int)
        guess = (batch, size.height, size.width, 3) if channels_last else (batch, 3, size.height, size.width)
    return tuple(dim if isinstance(dim, int) else free for dim, free in zip(shape, guess, strict=True))


def noise(model: onnx.ModelProto, lengths: Lengths, seed: int) -> Tensors:
    """Unit noise, which no network overflows on. Integer inputs other than pixels may be indices, and get ones."""
    random = np.random.default_rng(seed)
    inputs: Tensors = {}
    for info in model.graph.input:
        shape, dtype = lengths[info.name], dtype_of(info)
        if dtype.kind == "f":
            inputs[info.name] = np.asarray(random.standard_normal(shape, np.float32), dtype)
        elif dtype == np.uint8:
            inputs[info.name] = random.integers(0, 256, shape, np.uint8)
        else:
            inputs[info.name] = np.ones(shape, dtype)
    return inputs


def noise_in_range(model: onnx.ModelProto, lengths: Lengths, count: int, first: int = 0) -> list[Tensors]:
    """Unit noise, or noise from 0 to 1 for a model that is not defined on that, as one with a gamma in front."""
    samples = [noise(model, lengths, seed) for seed in range(first, count)]
    if _UNDEFINED_BELOW_0.isdisjoint(node.op_type for node in model.graph.node):
        return samples
    with suppress(DoesNotRun):
        outputs = map(np.asarray, Session(model)(samples[0]).values())
        if any(x.dtype.kind == "f" and np.isnan(x).any() for x in outputs):
            return [{name: _from_0_to_1(x) for name, x in sample.items()} for sample in samples]
    return samples


def _from_0_to_1(values: np.ndarray) -> np.ndarray:
    return np.asarray(0.5 + 0.5 * np.tanh(values / 2), values.dtype) if values.dtype.kind == "f" else values


def noise_picture(size: Size, seed: int) -> np.ndarray:
    """Blobs of colour under fine noise, so that coarse features respond as well as fine ones."""
    random = np.random.default_rng(seed)
    blobs = cv2.resize(random.integers(0, 192, (5, 7, 3), np.uint8), (size.width, size.height))
    return blobs + random.integers(0, 65, blobs.shape, np.uint8)


def noise_input(preprocessing: Preprocessing, seed: int) -> np.ndarray:
    """A batch of different noise pictures, as the model takes them."""
    single = preprocessing._replace(batch=1)
    pictures = (
        noise_picture(preprocessing.frame, seed * preprocessing.batch + n) for n in range(preprocessing.batch)
    )
    return np.concatenate([single.to_input(single.to_frame(picture)) for picture in pictures])


def why_it_fails(model: onnx.ModelProto, sample: Tensors | None = None) -> str | None:
    """None if the model runs on the sample, or on noise. This tells a damaged model from a fault in prep."""
    try:
        Session(model)(sample or noise(model, lengths_for(model), 0))
    except DoesNotRun as error:
        return str(error)
    return None
