"""Compares what a model gives at its old size and at its new, and knows nothing of how the size was changed.

A network may merely be worse at another size, so a miss is a doubt and never a failure.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import onnx

from pipeline.config.schema import OutputsSection
from pipeline.errors import Refused, quoted
from pipeline.graph.cost import multiply_adds
from pipeline.graph.ports import ImageInput, axes_of, dtype_of
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.pictures.moves import to_thumbnail
from pipeline.portable.fit import PixelMap, Size
from pipeline.stages.sampling import Sampling
from pipeline.tasks.decoder import find_decoder
from pipeline.verify.samples import noise

LEAST_AGREEMENT = 0.4
LARGEST_FACTOR = 1.7  # between an output's root mean squares at the two sizes
_CHEAP = 1e7  # multiply-adds. Without pictures, only a model that costs next to nothing is run for this
_SMALLEST_COORDINATE = 3  # an output that never reaches it holds no positions in pixels or cells
_THUMBNAIL = 160  # the longer side at which two results are compared
_WAY_OUT = "check the rebuilt constants in the report, which input.rebuild and input.keep can change"

Fed = tuple[Tensors, PixelMap]


def compare_sizes(
    old: onnx.ModelProto, new: onnx.ModelProto, image: ImageInput, sampling: Sampling, outputs: OutputsSection
) -> tuple[str, ...]:
    """The doubts. There are none where a side is free, since the model then has no one size to compare."""
    sides = [axes_of(model, image)[side] for model in (old, new) for side in "hw"]
    lengths = [side for side in sides if isinstance(side, int)]
    if len(lengths) < 4 or lengths[:2] == lengths[2:]:
        return ()
    sizes = Size(*lengths[:2]), Size(*lengths[2:])
    pictures = list(zip(*sampling.at_both_sizes(old, new), strict=True))
    with suppress(DoesNotRun):  # the stage's own check says why
        if pictures and outputs.task:
            with suppress(Refused):  # and so does the task's stage
                return _compare_results(outputs, (old, new), pictures, sizes)
        if pictures:
            inputs = [[fed[0] for fed in series] for series in pictures]
        elif all((multiply_adds(model) or 0) <= _CHEAP for model in (old, new)):
            inputs = [[_even_noise(model, image, sampling)] for model in (old, new)]
        else:
            return ()
        before, after = (
            list(map(Session(model), fed)) for model, fed in zip((old, new), inputs, strict=True)
        )
        return _compare_scales(before, after, sizes)
    return ()


def _even_noise(model: onnx.ModelProto, image: ImageInput, sampling: Sampling) -> Tensors:
    """Its mean is not 0, so that an average over the map does not shrink as the map grows."""
    lengths = sampling.lengths(model)
    dtype = next(dtype_of(info) for info in model.graph.input if info.name == image.name)
    pixels = np.random.default_rng(0).random(lengths[image.name], np.float32)
    return noise(model, lengths, 0) | {image.name: pixels.astype(dtype)}


def _compare_results(
    outputs: OutputsSection,
    models: Sequence[onnx.ModelProto],
    pictures: Sequence[Sequence[Fed]],
    sizes: Sequence[Size],
) -> tuple[str, ...]:
    results = []
    for model, series, size in zip(models, pictures, sizes, strict=True):
        decoder = find_decoder(
            str(outputs.task), model, size, [fed[0] for fed in series[:2]], outputs.task_keys
        )
        session = Session(model, optimise=True)
        results.append(
            [
                decoder.task.moved(decoder(session(fed)), to_thumbnail(back, _THUMBNAIL))
                for fed, back in series
            ]
        )
    if all(map(decoder.task.is_empty, results[0])):
        return ()
    agreement = decoder.task.agreement(*results)
    if agreement >= LEAST_AGREEMENT:
        return ()
    return (
        f"the results at {sizes[1]} agree with those at {sizes[0]} to only {agreement:.0%} on {len(results[0])} "
        f"pictures. The network may be worse at this size, or a constant was misread; {_WAY_OUT}",
    )


def _compare_scales(before: list[Tensors], after: list[Tensors], sizes: Sequence[Size]) -> tuple[str, ...]:
    """An output is doubted if it grows, or shrinks, on every sample. Positions may do so as the sides do."""
    stretch = [1, sizes[1].height / sizes[0].height, sizes[1].width / sizes[0].width]
    doubts = []
    for name in before[0]:
        pairs = [(first[name], second[name]) for first, second in zip(before, after, strict=True)]
        arrays = [array for pair in pairs for array in pair]
        if not all(isinstance(a, np.ndarray) and a.dtype.kind == "f" and a.any() for a in arrays):
            continue
        if all(array.min() >= 0 and array.max() <= 1 for array in arrays):
            continue  # scores, whose scale is a matter of what was found
        factors = np.array([_scale(second) / _scale(first) for first, second in pairs])
        allowed = stretch if max(array.max() for array in arrays) >= _SMALLEST_COORDINATE else [1]
        if factors.min() > max(allowed) * LARGEST_FACTOR or factors.max() < min(allowed) / LARGEST_FACTOR:
            doubts.append(
                f"the output {quoted(name)} is {np.median(factors):.2g} times as large at {sizes[1]} as at "
                f"{sizes[0]}. The network may be made so, or a constant was misread; {_WAY_OUT}"
            )
    return tuple(doubts)


def _scale(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values, dtype=np.float64))))
