"""YuNet, OpenCV's face detector: for each stride, two scores, a raw box and five landmarks in outputs of their own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pipeline.codegen.arithmetic import MAX, MIN, SQRT
from pipeline.codegen.values import Value, apply, concat, constant, reshape
from pipeline.portable.boxes import FACE_OVERLAP, Detections
from pipeline.portable.fit import Size
from pipeline.tasks import grid, rows
from pipeline.tasks.detector import detector
from pipeline.tasks.scores import heeded, random_signs
from pipeline.tasks.task import LEAST_SCORE, OutputSamples, Preset, UnfitOutputs, counted

_LANDMARKS = 5
_WIDTHS = [1, 1, 4, 2 * _LANDMARKS]


@dataclass(frozen=True)
class Level:
    """The places of one stride's outputs. The two scores count alike."""

    stride: int
    face: int
    objectness: int
    boxes: int
    landmarks: int


@dataclass(frozen=True)
class YunetForm:
    levels: tuple[Level, ...]
    kept_classes: tuple[int, ...] = ()  # It has one class, so this leaves nothing out.
    iou: float | None = FACE_OVERLAP


def _find_form(sampled: OutputSamples) -> YunetForm:
    by_cells: dict[int, list[int]] = {}
    for place, output in enumerate(sampled.outputs):
        by_cells.setdefault(output.shape[1] if output.ndim == 3 else 0, []).append(place)
    levels = []
    for cells, places in sorted(by_cells.items(), reverse=True):
        stride = grid.stride_with(cells, sampled.network)
        if not stride or sorted(sampled.outputs[place].shape[2] for place in places) != _WIDTHS:
            raise UnfitOutputs("for each stride, 1 x cells x 1 twice, 1 x cells x 4 and 1 x cells x 10")
        level = Level(stride, *sorted(places, key=lambda place: sampled.outputs[place].shape[2]))
        rows.require_scores(np.concatenate([*sampled.of(level.face), *sampled.of(level.objectness)]))
        levels.append(level)
    return YunetForm(tuple(levels))


def _to_parts(form: YunetForm, outputs: Sequence[Value], network: Size) -> dict[str, Value]:
    corners, scores, keypoints = [], [], []
    for level in form.levels:
        face, objectness, boxes, landmarks = (
            rows.rows_of(outputs[place], 2)
            for place in (level.face, level.objectness, level.boxes, level.landmarks)
        )
        face, objectness = (apply(MIN, apply(MAX, score, 0), 1) for score in (face, objectness))
        scores.append(rows.flat(apply(SQRT, face * objectness)))
        corners.append(rows.raw_corners(boxes, level.stride, network))
        offsets = reshape(landmarks, (landmarks.shape[0], _LANDMARKS, 2))
        keypoints.append(rows.from_cells(offsets, grid.map_size(network, level.stride)) * level.stride)
    return {
        "corners": concat(corners, 0),
        "scores": concat(scores, 0),
        "classes": constant(np.zeros(sum(part.size for part in scores))),
        "keypoints": rows.always_visible(concat(keypoints, 0)),
    }


def _probes(
    form: YunetForm, outputs: Sequence[np.ndarray], network: Size, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    probes: dict[int, np.ndarray] = {}
    for level in form.levels:
        face, objectness = (np.clip(outputs[place][0], 1e-9, 1) for place in (level.face, level.objectness))
        root, boxes = np.sqrt(face * objectness) * heeded(face * objectness), outputs[level.boxes][0]
        of_score = root / 2 * random_signs(root.shape, rng)
        of_landmarks = root * rows.keypoint_weight(rows.box_sides(boxes, "raw"), _LANDMARKS)
        probes |= {
            level.face: of_score / face,
            level.objectness: of_score / objectness,
            level.boxes: root * rows.box_weights(boxes, "raw") * random_signs(boxes.shape, rng),
            level.landmarks: of_landmarks * random_signs((len(root), 2 * _LANDMARKS), rng),
        }
    return {
        place: rows.as_output(probe, outputs[place], 2) / np.sqrt(rows.USUAL_SCORE_SUM)
        for place, probe in probes.items()
    }


_ON_PRODUCTS = detector(
    name="yunet",
    preset=Preset(
        "YuNet",
        Size(320, 320),
        {"color": "bgr", "divide_by": 1, "fit": "letterbox", "pad": 0},
        is_standard=True,
    ),
    is_usual=lambda sampled: len(sampled.outputs) > len(_WIDTHS),
    form=YunetForm,
    find_form=_find_form,
    class_names=lambda _, sampled: counted(sampled.stated.names, 1) or ["face"],
    to_parts=_to_parts,
    metric="keypoint agreement",
    least_shown=0.6,  # the root of two scores is seldom low
    probes=_probes,
)


def _products(results: Sequence[Detections]) -> list[Detections]:
    """OpenCV's score is the root of a product, which lifts noise over the thresholds that suit other detectors."""
    return [found._replace(scores=np.square(found.scores)).above(LEAST_SCORE) for found in results]


TASK = replace(
    _ON_PRODUCTS,
    agreement=lambda reference, got: _ON_PRODUCTS.agreement(_products(reference), _products(got)),
    too_little=lambda reference: _ON_PRODUCTS.too_little(_products(reference)),
    is_empty=lambda found: _ON_PRODUCTS.is_empty(*_products([found])),
    lost_classes=lambda reference, got: _ON_PRODUCTS.lost_classes(_products(reference), _products(got)),
    confidence=lambda found: float(np.square(_products([found])[0].scores).sum()),
)
