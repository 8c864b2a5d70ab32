"""The part of the `Task` record that all detectors share, with how their results are shown."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from pipeline.pictures.fit import PixelMap, Size
from pipeline.tasks import boxes, following_boxes, matching
from pipeline.tasks.boxes import Detections
from pipeline.tasks.drawing import caption, class_colour, tint
from pipeline.tasks.naming import class_record, first_few, in_a_drawing, in_words
from pipeline.tasks.task import CONFIDENT, Names, Record, Task

_FEW_OBJECTS = 5
VISIBLE = 0.5  # the score from which a keypoint is drawn


def _too_little(reference: Sequence[Detections]) -> str | None:
    count = sum(np.count_nonzero(found.scores >= CONFIDENT) for found in reference)
    if count >= _FEW_OBJECTS:
        return None
    return f"finds only {_objects(int(count))}" if count else "finds nothing"


def _objects(count: int) -> str:
    return "1 object" if count == 1 else f"{count} objects"


def _describe(found: Detections, names: Names) -> str:
    pairs = zip(found.classes, found.scores, strict=True)
    items = [f"{in_words(index, names)} ({score:.2f})" for index, score in pairs]
    limited = " (a limit was reached)" if found.cap else ""
    return f"{_objects(len(items))}{limited}: {first_few(items)}" if items else "nothing found"


def _records(found: Detections, names: Names) -> list[Record]:
    records = []
    for at, (index, score, box) in enumerate(zip(found.classes, found.scores, found.boxes, strict=True)):
        record = class_record(index, names) | {"score": round(float(score), 4)}
        if found.corners is None:
            record["box"] = box.round(2).tolist()
        else:
            record["corners"] = found.corners[at].round(2).tolist()
        if found.keypoints is not None:
            record["keypoints"] = found.keypoints[at].round(3).tolist()
        if found.masks is not None:
            record["mask_area"] = int(np.count_nonzero(found.masks[at].pixels(box)[1]))
        records.append(record)
    return records


def _draw(canvas: np.ndarray, result: Detections, names: Names) -> None:
    size = Size(*canvas.shape[:2])
    found, line = boxes.moved(result, PixelMap(size, size)), max(1, round(max(canvas.shape[:2]) / 320))
    uprights = np.rint(np.minimum(found.boxes, [size.width - 1, size.height - 1] * 2)).astype(int).tolist()
    for at in reversed(range(len(uprights))):
        colour, box = class_colour(int(found.classes[at])), uprights[at]
        if found.masks is not None:
            window, inside = found.masks[at].pixels(found.boxes[at])
            tint(canvas[window], inside, colour)
        if found.corners is None:
            cv2.rectangle(canvas, box[:2], box[2:], colour, line)
        else:
            corners = np.rint(np.clip(found.corners[at], -1e5, 1e5)).astype(np.int32)
            cv2.polylines(canvas, [corners], True, colour, line, cv2.LINE_AA)
            box = corners[corners[:, 1].argmin()].tolist()
        for number, (x, y, score) in enumerate(() if found.keypoints is None else found.keypoints[at]):
            if score >= VISIBLE:
                cv2.circle(canvas, (round(x), round(y)), line + 1, class_colour(number + 1), -1, cv2.LINE_AA)
        caption(
            canvas,
            f"{in_a_drawing(found.classes[at], names)}: {found.scores[at]:.2f}",
            box[0],
            box[1],
            colour,
        )


detector = partial(
    Task,
    least_side=48,
    to_result=boxes.suppress,
    moved=boxes.moved,
    host_decoder="boxes",
    metric="box agreement",
    agreement=matching.agreement,
    too_little=_too_little,
    is_empty=lambda found: not (found.scores >= CONFIDENT).any(),
    lost=matching.lost,
    moves=("shifted", "mirrored", "shrunk", "narrowed"),
    follows=following_boxes.follows,
    confidence=lambda found: float(np.square(found.scores).sum()),
    describe=_describe,
    records=_records,
    draw=_draw,
)
