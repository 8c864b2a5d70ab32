"""A picture's labels as COCO annotations, in the pixels of the upright picture."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from pycocotools import mask as rle

from pipeline.errors import Refused, quoted
from pipeline.labels.dataset import Label, Labelled, RunLengths
from pipeline.labels.turns import TURNS
from pipeline.pictures.files import orientation
from pipeline.portable.fit import Size

Annotation = dict[str, Any]

_BODY = 0.53  # a person's area as a share of the box, which Ultralytics takes where labels give no area


def annotations(picture: Labelled, size: Size, *, in_fractions: bool, masks: bool) -> list[Annotation]:
    """Labels that are for a picture before its EXIF turn, as its stated sides may show, are turned with it."""
    stated = picture.stated_size
    turn = TURNS.get(orientation(picture.path)) if picture.is_unturned or stated not in (None, size) else None
    labelled = Size(size.width, size.height) if turn and turn[0] else size
    if stated and stated != labelled:
        raise Refused(
            f"{quoted(picture.path)} is {size.width} wide and {size.height} high, and its labels are for "
            f"{stated.width} by {stated.height}; give the pictures that were labelled"
        )
    labels = [_scaled(label, size) for label in picture.labels] if in_fractions else picture.labels
    found = [_annotation(label, labelled, masks) for label in labels]
    return [_turned(one, size, turn) for one in found] if turn else found


def encoded(mask: np.ndarray) -> RunLengths:
    return rle.encode(np.asfortranarray(mask, np.uint8))


def _scaled(label: Label, size: Size) -> Label:
    sides = size.width, size.height
    return replace(
        label,
        box=tuple(np.multiply(label.box, sides * 2)),
        polygons=[(np.reshape(polygon, (-1, 2)) * sides).ravel().tolist() for polygon in label.polygons],
        keypoints=(np.reshape(label.keypoints, (-1, 3)) * (*sides, 1)).ravel().tolist(),
    )


def _annotation(label: Label, size: Size, masks: bool) -> Annotation:
    box_area = label.box[2] * label.box[3]
    return {
        "category_id": label.category,
        "bbox": list(label.box),
        "area": label.area or box_area * (_BODY if label.keypoints else 1),
        "iscrowd": label.crowd,
        "keypoints": list(label.keypoints) if label.has_keypoints else [],
        "segmentation": _mask(label, size) if masks else None,
        "has_mask": label.has_mask,
    }


def _mask(label: Label, size: Size) -> RunLengths:
    if label.mask:
        return _checked(label.mask, size, label.where)
    left, top, width, height = label.box
    box = [left, top, left + width, top, left + width, top + height, left, top + height]
    reach = 2 * max(size.height, size.width)  # pycocotools walks every pixel of an outline
    polygons = [np.clip(polygon, -reach, reach).tolist() for polygon in label.polygons or [box]]
    return rle.merge(rle.frPyObjects(polygons, size.height, size.width))


def _checked(mask: RunLengths, size: Size, where: str) -> RunLengths:
    """pycocotools trusts a mask to cover its picture exactly, and may never end on one that does not."""
    counts, sides = mask["counts"], (size.height, size.width)
    damaged = Refused(
        f"{where}: its RLE mask does not cover the picture's {size} pixels; export the labels again"
    )
    if tuple(mask["size"]) != sides:
        raise damaged
    if isinstance(counts, list):
        if sum(counts) != size.height * size.width or min(counts) < 0:
            raise damaged
        return rle.frPyObjects(mask, *sides)
    try:
        pixels = _decoded(mask)
    except ValueError:
        raise damaged from None
    if rle.area(again := encoded(pixels > 0)) != rle.area(mask):
        raise damaged
    return again


def _decoded(mask: RunLengths) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of its use of NumPy 2
        return rle.decode(mask)


def _turned(annotation: Annotation, size: Size, turn: tuple[bool, bool, bool]) -> Annotation:
    swaps, *mirrors = turn

    def points(stored: np.ndarray) -> np.ndarray:
        swapped = stored[:, ::-1] if swaps else stored
        return np.where(mirrors, (size.width, size.height) - swapped, swapped)

    corners = points(np.reshape(annotation["bbox"], (2, 2)).cumsum(axis=0))
    keypoints = np.array(annotation["keypoints"], float).reshape(-1, 3)
    keypoints[:, :2] = points(keypoints[:, :2])
    mask = annotation["segmentation"]
    axes = [axis for axis, is_mirrored in zip((1, 0), mirrors, strict=True) if is_mirrored]
    return annotation | {
        "bbox": [*corners.min(axis=0), *np.ptp(corners, axis=0)],
        "keypoints": keypoints.ravel().tolist(),
        "segmentation": mask and encoded(np.flip(_decoded(mask).T if swaps else _decoded(mask), tuple(axes))),
    }
