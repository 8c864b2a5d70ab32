"""Small labelled data sets on disk."""

import json

import numpy as np

from pipeline.labels.dataset import Wanted
from pipeline.labels.pixels import annotations
from pipeline.labels.read import read_truth
from pipeline.pictures.files import encode
from pipeline.portable.fit import Size

SIZE = Size(40, 100)
PICTURE = encode(np.zeros((SIZE.height, SIZE.width, 3), np.uint8))
BOXES = Wanted("boxes", 3)


def write(root, files):
    """A value is a file's text, its JSON, or None for a picture."""
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content)
        (root / name).write_bytes(PICTURE if content is None else text.encode())
    return root


def coco(categories, entries, file_name="a.png"):
    """`categories` has a name for each id. An entry is a category id, or the keys of an annotation."""
    entries = [entry if isinstance(entry, dict) else {"category_id": entry} for entry in entries]
    usual = {"image_id": 7, "category_id": min(categories), "bbox": [40, 10, 20, 20]}
    return {
        "images": [{"id": 7, "file_name": file_name, "width": SIZE.width, "height": SIZE.height}],
        "categories": [{"id": number, "name": name} for number, name in categories.items()],
        "annotations": [usual | entry for entry in entries],
    }


def in_pixels(truth):
    data = truth.data
    return [
        annotations(picture, SIZE, in_fractions=data.in_fractions, masks=truth.kind == "masks")
        for picture in data.pictures
    ]


def boxes_of(source, images=None, wanted=BOXES):
    """By each picture's name, the class, left, top, width and height of its objects."""
    truth = read_truth(source, images, wanted)
    return {
        picture.path.name: [[one["category_id"], *np.round(one["bbox"], 6).tolist()] for one in objects]
        for picture, objects in zip(truth.data.pictures, in_pixels(truth), strict=True)
    }
