"""Turns one frame's outputs into its result, for whichever task the model has."""

from types import ModuleType
from typing import Any, Optional, Tuple

import numpy as np

from . import boxes, decode, regions
from .decode import Decoding, Parts
from .fit import Size

# For each kind of result: what makes it from the parts, and what moves it into the picture's pixels.
_KINDS: dict = {
    "boxes": (boxes.suppress, boxes.moved),
    "classes": (decode.classes, None),
    "labels": (decode.labels, decode.moved_labels),
    "regions": (regions.find, regions.moved),
    "text": (decode.text, None),
    "vector": (decode.vector, None),
    "values": (decode.values, decode.moved_values),
    "nothing": (lambda parts, _: parts, None),
}


def to_input(model: ModuleType, picture: np.ndarray) -> np.ndarray:
    """Returns the NPU's float32 input for a BGR picture of any size, as OpenCV gives it."""
    return model.PREPROCESSING.to_input(model.PREPROCESSING.to_frame(picture, "bgr"))


def parts_of(model: ModuleType, outputs: list, least_score: Optional[float] = None) -> Parts:
    """Computes what the cut took off, and the task's parts. A detector's have only the rows whose score passes."""
    if model.DECODE == "boxes":
        return _candidates(model, outputs, model.LEAST_SCORE if least_score is None else least_score)
    results = model.tail.run(outputs)
    return dict(zip(model.PARTS, results if model.DECODE == "nothing" else model.task.run(results)))


def result_of(
    model: ModuleType,
    parts: Parts,
    size: Tuple[int, ...],
    least_score: Optional[float] = None,
    iou: Optional[float] = None,
    most_results: int = boxes.MOST_DETECTIONS,
) -> Any:
    """Returns the result in the pixels of a picture whose height and width are `size`."""
    to_result, moved = _KINDS[model.DECODE]
    decoding = Decoding(
        model.PREPROCESSING.network,
        model.LEAST_SCORE if least_score is None else least_score,
        None if model.SKIPS_NMS else model.NMS_OVERLAP if iou is None else iou,
        model.NAMES,
        most_results,
    )
    left_out = [model.CANDIDATES - len(parts["scores"])] if model.DECODE == "boxes" else []
    result = to_result(parts, decoding, *left_out)
    return moved(result, model.PREPROCESSING.way_back(Size(*size[:2]))) if moved else result


def _candidates(model: ModuleType, outputs: list, least_score: float) -> Parts:
    """Does the work of the tail and the task for only those cells whose bound on the score passes."""
    rows = model.rows
    edges = np.cumsum([np.prod(shape, dtype=int) for shape in model.COLUMNS.values()])
    tables = [np.empty((0, edges[-1]), np.float32)]
    with np.errstate(all="ignore"):  # a sigmoid's exp may overflow on the way to the right answer
        once = rows.once([np.ascontiguousarray(output, np.float32) for output in outputs], rows.CONSTANTS)
        once = [np.ascontiguousarray(tensor) for tensor in once]
        for start, stop, span in rows.SPANS:
            passed = np.flatnonzero(once[0][start:stop] >= least_score).astype(np.float32)
            for first in range(0, len(passed), rows.BATCH):
                numbers = passed[first : first + rows.BATCH]
                table = span([np.resize(numbers, rows.BATCH), *once], rows.CONSTANTS)[0][: len(numbers)]
                tables.append(table[table[:, 4] >= least_score])
    columns = zip(model.COLUMNS.items(), np.split(np.concatenate(tables), edges[:-1], 1))
    parts = {name: values.reshape(-1, *shape) for (name, shape), values in columns}
    return dict(parts, prototypes=once[1]) if "mask_weights" in parts else parts
