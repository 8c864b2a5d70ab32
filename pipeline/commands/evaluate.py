"""`prep eval`: the task's standard metric on the user's labels, for each of an output folder's models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import progress
from pipeline.errors import Refused, quoted
from pipeline.inference.doubts import Doubts, caps_in, warnings_for
from pipeline.inference.models import Asked, Models
from pipeline.inference.toolkits import with_toolkits
from pipeline.labels import scores
from pipeline.labels.dataset import Kind, Labelled, Wanted
from pipeline.labels.pixels import Annotation, annotations
from pipeline.labels.presence import shows_labels
from pipeline.labels.read import Truth, read_truth
from pipeline.output.manifest import AGAIN
from pipeline.pictures.files import has_unknown_depth, read_picture
from pipeline.portable.boxes import Detections
from pipeline.portable.decode import Classes
from pipeline.portable.fit import Size
from pipeline.quantize.parallel import each

LEAST_SCORE = 0.01

_NEAR_NOTHING = 0.05
_SCORED = "labels are scored only for upright boxes, masks, keypoints and classes"
_WITHOUT_LABELS = "To compare with the float model instead, give the pictures as DATA, with --no-labels."

ByModel = dict[str, scores.Scored]


@dataclass(frozen=True)
class Evaluated:
    models: Models
    truth: Truth
    scored: dict[Kind, ByModel]  # the truth's kind first
    warnings: list[str]


def has_labels(models: Models, data: Path) -> bool:
    """Returns whether DATA is meant as labelled data, even if it is broken."""
    try:
        kind = wanted_by(models).kind
    except Refused:
        kind = None
    return shows_labels(data, kind)


def evaluate(
    models: Models,
    data: Path,
    images: Path | None,
    asked: Asked,
    *,
    acuitylite: bool,
    tflite: bool = False,
) -> Evaluated:
    models = models.decoding_with(asked, usual_score=LEAST_SCORE)
    try:
        truth = read_truth(data, images, wanted_by(models))
    except Refused as refusal:
        raise Refused(f"{refusal}\n{_WITHOUT_LABELS}" if data.exists() else str(refusal)) from None
    with with_toolkits(models, acuitylite=acuitylite, tflite=tflite) as models:
        scored, doubts = scored_on(models, truth)
    warnings = [*models.warnings, *truth.data.warnings, *warnings_for(doubts, "DATA", models.max_results)]
    if scored[truth.kind]["float"].value < _NEAR_NOTHING:
        warnings.append(
            "even the float model scores next to nothing; check that the labels' classes are the model's, and "
            "[preprocess] in the config. `prep try` shows what it finds"
        )
    return Evaluated(models, truth, scored, warnings)


def scored_on(models: Models, truth: Truth) -> tuple[dict[Kind, ByModel], Sequence[Doubts]]:
    return _top1(models, truth) if truth.kind == "classes" else _ap(models, truth)


def wanted_by(models: Models) -> Wanted:
    if not (decoder := models.decoder):
        raise Refused(f"{quoted(models.folder)} has no task, and {_SCORED}; set outputs.task, and {AGAIN}")
    outputs = models.sample_outputs()
    result, classes = decoder(outputs), decoder.class_count(outputs)
    wanted = Wanted("classes", classes, decoder.names, kept_classes=decoder.kept_classes)
    if isinstance(result, Classes):
        return wanted
    if not isinstance(result, Detections) or result.corners is not None:
        raise Refused(
            f"the task of {quoted(models.folder)} is {quoted(decoder.task.name)}, and {_SCORED}; see its results "
            "with `prep try`"
        )
    if result.keypoints is not None:
        return replace(wanted, kind="keypoints", keypoints=result.keypoints.shape[1])
    return replace(wanted, kind="boxes" if result.masks is None else "masks")


def _run(models: Models, file: Path) -> tuple[Size, dict[str, Any], Doubts]:
    """Returns a picture's size, each model's result for it, and the doubts about those."""
    picture = read_picture(file)
    results = models.results(picture)
    doubts = Doubts(file, caps_in(results.values()), has_unknown_depth(file, picture))
    return Size(*picture.shape[:2]), results, doubts


def _top1(models: Models, truth: Truth) -> tuple[dict[Kind, ByModel], Sequence[Doubts]]:
    def best(labelled: Labelled) -> tuple[dict[str, int], Doubts]:
        _, results, doubts = _run(models, labelled.path)
        return {model: int(result.classes[0]) for model, result in results.items()}, doubts

    pictures = truth.data.pictures
    found, doubts = zip(
        *progress.track(each(best, pictures), "Running the pictures", len(pictures)), strict=True
    )
    right = [picture.labels[0].category for picture in pictures]
    scored = {model: scores.top1(right, [one[model] for one in found]) for model in models.runs}
    return {"classes": scored}, doubts


def _ap(models: Models, truth: Truth) -> tuple[dict[Kind, ByModel], Sequence[Doubts]]:
    """Masks and keypoints come with boxes, which are scored too."""
    pictures, masks = truth.data.pictures, truth.kind == "masks"

    def both(labelled: Labelled) -> tuple[Sequence[Annotation], Mapping[str, Sequence[Annotation]], Doubts]:
        size, results, doubts = _run(models, labelled.path)
        detections = {
            model: scores.detections(
                found.boxes,
                found.scores,
                found.classes,
                found.keypoints,
                _masks(found, size) if masks else None,
            )
            for model, found in results.items()
        }
        return (
            annotations(labelled, size, in_fractions=truth.data.in_fractions, masks=masks),
            detections,
            doubts,
        )

    right, found, doubts = zip(
        *progress.track(each(both, pictures), "Running the pictures", len(pictures)), strict=True
    )
    kinds: list[Kind] = [truth.kind, "boxes"]
    with progress.working("Scoring"):
        scored = {
            kind: {model: scores.coco_ap(right, [one[model] for one in found], kind) for model in models.runs}
            for kind in dict.fromkeys(kinds)
        }
    return scored, doubts


def _masks(found: Detections, size: Size) -> Iterator[np.ndarray]:
    for mask, box in zip(found.masks or (), found.boxes, strict=True):
        whole = np.zeros((size.height, size.width), np.uint8, order="F")
        window, inside = mask.pixels(box)
        whole[window] = inside
        yield whole
