"""A class for each cell of a map at any stride. A map of one channel holds labels, or the foreground's score."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.codegen.arithmetic import GREATER, MAX, ROUND
from pipeline.codegen.values import Value, apply, first_picture, reduce, reshape
from pipeline.pictures.fit import Size
from pipeline.tasks.drawing import class_colour, first_few
from pipeline.tasks.scores import ScoreKind, class_probe, kind_by_values
from pipeline.tasks.task import IMAGENET, OutputSamples, Preset, Task, UnfitOutputs

Labels = np.ndarray  # a class for each cell, height x width

_RARE = 0.005  # a class on a smaller share of the cells counts in proportion
_FEW_CELLS = 16  # fewer cells of a class in a picture may be noise


@dataclass(frozen=True)
class MapForm:
    output: int
    channel_axis: int | None  # None for an output that has no such axis
    scores: ScoreKind


def _sides_and_channels(shape: tuple[int, ...], channel_axis: int | None) -> tuple[Size, int]:
    sides = shape[1:3] if channel_axis == 3 else shape[-2:]
    return Size(*sides), 1 if channel_axis is None else shape[channel_axis]


def _map_axes(shape: tuple[int, ...], network: Size) -> list[int | None]:
    """The channel axes with which an output is a map in the input's proportions, the best first."""
    axes: list[int | None] = [1, 3] if len(shape) == 4 else [None] if len(shape) in (2, 3) else []
    errors = {axis: _out_of_proportion(_sides_and_channels(shape, axis)[0], network) for axis in axes}
    return sorted((axis for axis in axes if errors[axis] <= 1), key=errors.__getitem__)


def _out_of_proportion(size: Size, network: Size) -> float:
    """In cells of the shorter side, which a stride may have rounded either way."""
    if min(size.height, size.width) < 2:
        return np.inf
    return abs(size.height * network.width - size.width * network.height) / (network.height + network.width)


def _is_usual(sampled: OutputSamples) -> bool:
    """One or three float channels may be a picture or a depth map, and a small map may be a heat map."""
    first = sampled.outputs[0]
    if not (axes := _map_axes(first.shape, sampled.network)):
        return False
    size, channels = _sides_and_channels(first.shape, axes[0])
    are_shares = channels > 1 and np.allclose(first.sum(axis=axes[0]), 1, atol=1e-3)
    return (size == sampled.network and channels not in (1, 3)) or are_shares or first.dtype.kind in "iu"


def _find_form(sampled: OutputSamples) -> MapForm:
    """The first output that is a map."""
    for place, output in enumerate(sampled.outputs):
        if not (axes := _map_axes(output.shape, sampled.network)):
            continue
        samples, kind = [run[place] for run in sampled.runs], sampled.score_kinds[place]
        are_whole = not kind and all(x.min() >= 0 and (x == np.rint(x)).all() for x in samples)
        if _sides_and_channels(output.shape, axes[0])[1] == 1 and (output.dtype.kind != "f" or are_whole):
            kind = "labels"
        return MapForm(place, axes[0], kind or kind_by_values(samples))
    raise UnfitOutputs(
        "1 x classes x height x width in either layout, or a map of labels, in the input's proportions"
    )


def _to_parts(form: MapForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    output = outputs[form.output]
    size, channels = _sides_and_channels(output.shape, form.channel_axis)
    scores = first_picture(output) if output.rank > 2 else output
    if form.channel_axis and channels > 1:
        labels = reduce("argmax", scores, [form.channel_axis])
    elif form.scores == "labels":
        labels = apply(MAX, apply(ROUND, scores), 0)
    else:
        labels = apply(GREATER, scores, 0 if form.scores == "logits" else 0.5)
    return {"labels": reshape(labels, (size.height, size.width))}


def _to_result(parts: Sequence[np.ndarray], least: float) -> Labels:
    labels = np.nan_to_num(parts[0], posinf=0)
    return labels.astype(np.min_scalar_type(int(labels.max())))


def _agreement(reference: Sequence[Labels], got: Sequence[Labels]) -> float:
    """The mean IoU over the classes that either model sees, each pooled over all pictures."""
    classes = _classes_in([*reference, *got])
    shared, union = np.zeros((2, len(classes)))
    for pair in zip(reference, got, strict=True):
        one, other = (np.searchsorted(classes, labels.ravel()) for labels in pair)
        shared += np.bincount(one[one == other], minlength=len(classes))
        union += np.bincount(np.concatenate([one, other[one != other]]), minlength=len(classes))
    return float(np.average(shared / union, weights=np.minimum(union / union.sum(), _RARE)))


def _lost_classes(reference: Sequence[Labels], got: Sequence[Labels]) -> list[int]:
    """Those of which under a tenth is left. One patch may come and go by rounding, unless it is all there is."""
    patches: dict[int, list[list[int]]] = {}
    for wanted, found in zip(reference, got, strict=True):
        for index, cells in zip(*np.unique(wanted, return_counts=True), strict=True):
            if cells >= _FEW_CELLS:
                kept = int(np.count_nonzero(found[wanted == index] == index))
                patches.setdefault(int(index), []).append([cells, kept])
    fewest = 2 if len(patches) > 2 else 1
    sums = {index: np.sum(counts, axis=0) for index, counts in patches.items() if len(counts) >= fewest}
    return sorted(index for index, (cells, kept) in sums.items() if kept < cells / 10)


def _classes_in(results: Sequence[Labels]) -> np.ndarray:
    return np.unique(np.concatenate([np.unique(labels) for labels in results]))


def _describe(labels: Labels) -> str:
    classes, counts = np.unique(labels, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    return first_few([f"class {classes[at]} ({counts[at] / labels.size:.0%})" for at in order])


def _draw(canvas: np.ndarray, labels: Labels) -> None:
    """Class 0, usually the background, is left as it is."""
    enlarged = cv2.resize(
        labels.astype(np.float32), canvas.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT
    )
    for index in np.unique(enlarged[enlarged > 0]):
        where = enlarged == index
        canvas[where] = 0.4 * canvas[where] + 0.6 * np.array(class_colour(int(index)))


def _probes(form: MapForm, outputs: Sequence[np.ndarray], rng: np.random.Generator) -> dict[int, np.ndarray]:
    scores, axis = outputs[form.output], form.channel_axis
    return (
        {form.output: class_probe(scores, axis, form.scores, rng)} if axis and scores.shape[axis] > 1 else {}
    )


TASK = Task(
    name="segment",
    preset=Preset("torchvision's segmenters", 512, {"color": "rgb", **IMAGENET, "fit": "stretch"}),
    is_usual=_is_usual,
    form=MapForm,
    find_form=_find_form,
    to_parts=_to_parts,
    to_result=_to_result,
    host_decoder="labels",
    metric="mean IoU",
    agreement=_agreement,
    too_little=lambda reference: "sees only one class" if len(_classes_in(reference)) < 2 else None,
    is_empty=lambda labels: labels.min() == labels.max(),
    lost_classes=_lost_classes,
    describe=_describe,
    draw=_draw,
    probes=_probes,
)
