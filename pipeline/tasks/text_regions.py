"""Where text is, by differentiable binarization (DB): a map of the probability that a pixel is in a line's core."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from pipeline.codegen.arithmetic import SIGMOID
from pipeline.codegen.values import Value, apply, reshape
from pipeline.portable import regions
from pipeline.portable.fit import Size
from pipeline.tasks import maps
from pipeline.tasks.detector import detector
from pipeline.tasks.scores import ScoreKind, kind_by_values, probabilities, random_signs
from pipeline.tasks.task import IMAGENET, OutputSamples, Preset, UnfitOutputs, counted


@dataclass(frozen=True)
class RegionForm:
    output: int
    channel_axis: int | None
    scores: ScoreKind


def _is_usual(sampled: OutputSamples) -> bool:
    """A saliency map or a matte has the same shape, so the model is shown lines of text beside a disc."""
    form, (height, width) = _find_form(sampled), (sampled.network.height, sampled.network.width)
    if not sampled.on_picture or len(sampled.outputs) > 1 or min(height, width) < 64:
        return False
    page, lines = np.full((height, width), 255, np.uint8), np.zeros((height, width), bool)
    for bottom in range(28, height // 2, 40):
        cv2.putText(page, "Lines of text to read " * 9, (8, bottom), cv2.FONT_HERSHEY_SIMPLEX, 0.7, (0,), 2)
        lines[bottom - 10 : bottom - 3, 8:] = True
    cv2.circle(page, (width // 2, height * 3 // 4), min(height, width) // 5, (0,), -1)
    output = sampled.on_picture(page / 255)[form.output]
    found = probabilities(output[0] if output.ndim > 2 else output, form.scores).squeeze()
    found = cv2.resize(found.astype(np.float32), (width, height))
    return bool(found[lines].mean() > 0.5 and found[height // 2 + 8 :].mean() < 0.05)


def _find_form(sampled: OutputSamples) -> RegionForm:
    for place, output in enumerate(sampled.outputs):
        for axis in maps.map_axes(output.shape, sampled.network) if output.dtype.kind == "f" else ():
            if maps.sides_and_channels(output.shape, axis)[1] == 1:
                return RegionForm(
                    place, axis, sampled.score_kinds[place] or kind_by_values(sampled.of(place))
                )
    raise UnfitOutputs("a map of 1 x 1 x height x width in the input's proportions")


def _to_parts(form: RegionForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    scores = maps.channels_first(outputs[form.output], form.channel_axis)
    scores = reshape(scores, scores.shape[1:])
    return {"map": apply(SIGMOID, scores) if form.scores == "logits" else scores}


def _probes(
    form: RegionForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """Weighs each logit by how near it is to the threshold, over the area of all cores."""
    scores = np.clip(probabilities(outputs[form.output], form.scores), 1e-6, 1 - 1e-6)
    slope = scores * (1 - scores)
    weights = np.sqrt(slope / max(float(scores.sum()), scores.size / 1000))
    return {
        form.output: weights / (1 if form.scores == "logits" else slope) * random_signs(scores.shape, rng)
    }


TASK = detector(
    name="text-regions",
    preset=Preset(
        "PP-OCR's detectors as RapidOCR runs them; PaddleOCR itself uses ImageNet's mean and std, on BGR",
        Size(640, 640),
        {"color": "bgr", "mean": 127.5, "std": 127.5, "fit": "letterbox", "pad": 128},
        is_standard=True,
        variants=({"color": "bgr", **IMAGENET, "fit": "letterbox", "pad": 128},),
    ),
    is_usual=_is_usual,
    form=RegionForm,
    find_form=_find_form,
    class_names=lambda _, sampled: counted(sampled.stated.names, 1) or ["text"],
    to_parts=_to_parts,
    to_result=regions.find,
    moved=regions.moved,
    host_decoder="regions",
    moves=("shifted", "shrunk"),
    metric="region agreement",
    least_shown=0.5,
    probes=_probes,
)
