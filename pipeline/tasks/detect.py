"""Decoders for the YOLO family. Each reads the first picture of a batch."""

from collections.abc import Sequence

import numpy as np

from pipeline.pictures.fit import Size
from pipeline.tasks import grid
from pipeline.tasks.boxes import corners, suppress
from pipeline.tasks.results import Detections, Unfit


def yolox(outputs: Sequence[np.ndarray], network: Size, least: float) -> Detections:
    """A row a cell, or a map a stride: box, objectness, classes. The box is raw or in pixels."""
    if maps := _maps_by_stride(outputs, network):
        table = np.concatenate([level.reshape(len(level), -1).T for level in maps.values()])
        return _yolox_rows(table, tuple(maps), network, least)
    for table in _tables(outputs, network):
        if table.shape[1] > 5 and (strides := grid.strides_for(len(table), network)):
            return _yolox_rows(table, strides, network, least)
    return _finished(outputs, least, "1 x cells x (5 + classes), or a map of 5 + classes channels a stride")


def yolov5(outputs: Sequence[np.ndarray], network: Size, least: float) -> Detections:
    """A row an anchor: decoded box, objectness, classes."""
    for table in _tables(outputs, network):
        if table.shape[1] > 5 and any(grid.strides_for(len(table), network, count) for count in (3, 1, 2, 4)):
            table = _less_masks(table, outputs, network)
            return _best(_in_pixels(table[:, :4], network), table[:, 4:5], table[:, 5:], least)
    wanted = "1 x anchors x (5 + classes), decoded in the graph, since raw heads do not hold their anchors"
    return _finished(outputs, least, wanted)


def yolov8(outputs: Sequence[np.ndarray], network: Size, least: float) -> Detections:
    """A column (or a row) a cell: decoded box, classes."""
    for stored in _tables(outputs, network):
        for table in (stored.T, stored):
            if table.shape[1] > 4 and grid.strides_for(len(table), network):
                table = _less_masks(table, outputs, network)
                return _best(_in_pixels(table[:, :4], network), np.ones(1), table[:, 4:], least)
    return _finished(outputs, least, "1 x (4 + classes) x cells, decoded in the graph")


def _cover_the_picture(boxes: np.ndarray, network: Size) -> bool:
    """Decoded boxes lie all over the picture, and raw ones near 0."""
    return bool(np.median(boxes[:, 0] + boxes[:, 1]) > (network.height + network.width) / 8)


def _tables(outputs: Sequence[np.ndarray], network: Size) -> list[np.ndarray]:
    """What may hold all cells: an output with two axes beside the batch, or one a stride, joined."""
    found = [output[0].squeeze() if output.ndim > 2 and len(output) else output for output in outputs]
    tables = sorted((table for table in found if table.ndim == 2), key=lambda table: -table.size)
    if len(tables) < 2:
        return [table for table in tables if not _is_from_nms(table, network)]
    if whole := [table for table in tables if _levels(max(table.shape), network) > 1]:
        return whole if len(whole) == 1 else []  # two are boxes and scores apart, and neither is the whole
    axes = [axis for axis in (0, 1) if len({table.shape[1 - axis] for table in tables}) == 1]
    return [np.concatenate(tables, axis) for axis in axes]


def _is_from_nms(table: np.ndarray, network: Size) -> bool:
    """Six columns, the last a class number. 300 such rows are also the cells of 480x640 at stride 32."""
    if table.shape[1] != 6 or (table[:, 5] != np.rint(table[:, 5])).any():
        return False
    return _levels(len(table), network) < 3


def _levels(rows: int, network: Size) -> int:
    return max(len(grid.strides_for(rows, network, anchors) or ()) for anchors in (1, 3))


def _maps_by_stride(outputs: Sequence[np.ndarray], network: Size) -> dict[int, np.ndarray]:
    """The outputs with channels first, if each is the whole head of one stride."""
    if any(output.ndim != 4 for output in outputs):
        return {}
    for order in ((0, 1, 2), (2, 0, 1)):
        levels = [output[0].transpose(order) for output in outputs]
        found = [(grid.stride_of(Size(*level.shape[1:]), network), level) for level in levels]
        maps = {stride: level for stride, level in found if stride and len(level) == len(levels[0]) > 5}
        if len(maps) == len(outputs):
            return maps
    return {}


def _yolox_rows(table: np.ndarray, strides: tuple[int, ...], network: Size, least: float) -> Detections:
    if _cover_the_picture(table, network):
        boxes = _in_pixels(table[:, :4], network)
    else:
        cells = grid.cells(network, strides)
        sides = np.exp(np.minimum(table[:, 2:4], 20)) * cells[:, 2:]
        boxes = corners((table[:, :2] + cells[:, :2]) * cells[:, 2:], sides)
    return _best(boxes, table[:, 4:5], table[:, 5:], least)


def _less_masks(table: np.ndarray, outputs: Sequence[np.ndarray], network: Size) -> np.ndarray:
    """A model that also segments ends each row with a weight for each mask of its stride-4 output."""
    for output in outputs:
        is_masks = output.ndim == 4 and grid.stride_of(Size(*output.shape[2:]), network) == 4
        if is_masks and table.shape[1] - output.shape[1] > 4:
            return table[:, : -output.shape[1]]
    return table


def _in_pixels(boxes: np.ndarray, network: Size) -> np.ndarray:
    """Corners, from decoded boxes: centre and size or else corners, in pixels or else as fractions."""
    boxes = boxes.astype(np.float64)
    if boxes[:, :2].max() <= 2 and boxes[:, 2:].min() > -0.1:
        boxes = boxes * ([network.width, network.height] * 2)
    covers = _cover_the_picture(boxes, network)
    if not covers and (np.abs(boxes) > 0).any(axis=1).mean() > 0.5:  # rows of zeros are only padding
        raise Unfit("boxes that are decoded in the graph, and these are raw")
    # Far from the origin, most boxes are smaller than their coordinates; a second corner never is.
    if covers and (boxes[:, 2:] >= boxes[:, :2]).all(axis=1).mean() > 0.95:
        return boxes
    return corners(boxes[:, :2], boxes[:, 2:])


def _best(boxes: np.ndarray, objectness: np.ndarray, classes: np.ndarray, least: float) -> Detections:
    """Each row stands for its likeliest class."""
    _require_scores(objectness)
    _require_scores(classes)
    return suppress(boxes, objectness.ravel() * classes.max(axis=1), classes.argmax(axis=1), least)


def _require_scores(values: np.ndarray) -> None:
    # Rounding to any step, however coarse, at most doubles a value and never changes its sign.
    if not values.size or values.min() < -0.01 or values.max() > 2:
        raise Unfit("scores from 0 to 1 after each box, and these hold other values")


def _finished(outputs: Sequence[np.ndarray], least: float, wanted: str) -> Detections:
    """An export that does its own NMS: rows of x1, y1, x2, y2, score, class."""
    output = outputs[0]
    if len(outputs) > 1 or output.ndim not in (2, 3) or output.shape[-1] != 6:
        raise Unfit(wanted)
    rows = (output[0] if output.ndim == 3 else output).astype(np.float64)
    if len(rows):
        _require_scores(rows[:, 4])
    return suppress(rows[:, :4], rows[:, 4], np.rint(rows[:, 5]).astype(np.int64), least)
