"""COCO's annotation files."""

import numpy as np
import pytest
from PIL import ExifTags, Image
from pycocotools import mask as rle

from pipeline.errors import Refused
from pipeline.labels.dataset import Wanted
from pipeline.labels.pixels import annotations, encoded
from pipeline.labels.read import read_truth
from pipeline.pictures.files import read_picture
from pipeline.pictures.fit import Size
from tests.labels.files import BOXES, SIZE, boxes_of, coco, in_pixels, write

GAPS = {1: "x", 5: "y", 9: "z"}
MASKS = Wanted("masks", 3)
MASK = np.zeros((SIZE.height, SIZE.width), bool)
MASK[10:30, 40:60] = True


@pytest.mark.parametrize(
    ("file", "picture", "name", "images"),
    [
        ("set.json", "a.png", "a.png", None),
        ("result.json", "images/a.png", "images\\a.png", None),
        ("annotations/instances_val2017.json", "val2017/a.png", "a.png", None),
        ("annotations/person_keypoints_val2017.json", "images/val2017/a.png", "a.png", None),
        ("valid/_annotations.coco.json", "valid/a.png", "/home/me/upload/a.png", None),
        ("set.json", "far/away/a.png", "a.png", "far/away"),
    ],
)
def test_the_pictures_are_found(tmp_path, file, picture, name, images):
    write(tmp_path, {file: coco(GAPS, [5], name), picture: None})
    for source in (tmp_path / file, tmp_path):
        assert boxes_of(source, images and tmp_path / images) == {"a.png": [[1, 40, 10, 20, 20]]}


def test_missing_pictures_are_left_out_with_a_warning(tmp_path):
    document = coco(GAPS, [5])
    document["images"].append({"id": "eight", "file_name": "gone.png"})
    data = read_truth(write(tmp_path, {"set.json": document, "a.png": None}), None, BOXES).data
    assert len(data.pictures) == 1 and '"gone.png"' in data.warnings[0]


@pytest.mark.parametrize(
    "outline",
    [
        [[40, 10, 60, 10, 60, 30, 40, 30], [1, 1, 9, 9]],
        [40, 10, 60, 10, 60, 30, 40, 30],
        {"size": [40, 100], "counts": encoded(MASK)["counts"].decode()},
        {"size": [40, 100], "counts": [1610, *[20] * 39, 1610]},
    ],
)
def test_every_form_of_a_mask(tmp_path, outline):
    write(tmp_path, {"set.json": coco(GAPS, [{"segmentation": outline}]), "a.png": None})
    assert in_pixels(read_truth(tmp_path, None, MASKS))[0][0]["segmentation"] == encoded(MASK)


@pytest.mark.parametrize(
    ("document", "finding"),
    [
        ("{", "invalid JSON"),
        ([{"image_id": 7, "score": 1}], 'has "images", "annotations" and "categories"'),
        (coco(GAPS, []), 'has no "annotations"'),
        (coco(GAPS, [1, 2]), r"annotations\[1\]: category_id 2 is not in"),
        (coco(GAPS, [{"image_id": 8}]), r'annotations\[0\]: image_id "8"'),
        (coco(GAPS, [{"bbox": [1, 2, 3]}]), r"annotations\[0\].bbox"),
        (coco(GAPS, [{"bbox": [0.1, 0.1, 0.5, 0.5]}]), "COCO's are in pixels"),
        (coco(GAPS, [{"segmentation": {"size": [40, 100], "counts": [5, 5]}}]), "does not cover"),
        (coco(GAPS, [{"segmentation": {"size": [4, 10], "counts": [20, 20]}}]), "does not cover"),
        (coco(GAPS, [1], "other.png"), "give their folder as --images"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, document, finding):
    write(tmp_path, {"set.json": document, "a.png": None})
    with pytest.raises(Refused, match=f"set.json.*{finding}"):
        boxes_of(tmp_path / "set.json", wanted=MASKS)


def test_labels_for_a_picture_of_another_size_are_refused(tmp_path):
    truth = read_truth(write(tmp_path, {"set.json": coco(GAPS, [1]), "a.png": None}), None, BOXES)
    with pytest.raises(Refused, match="is 40 wide and 100 high, and its labels are for 100 by 40"):
        annotations(truth.data.pictures[0], Size(100, 40), in_fractions=False, masks=False)


@pytest.mark.parametrize("turn", [5, 6, 7, 8])
def test_labels_of_the_stored_picture_turn_with_it(tmp_path, turn):
    stored = np.zeros((SIZE.height, SIZE.width), np.uint8)
    stored[4:12, 10:30], stored[5, 12] = 100, 255
    outline = [[10, 4, 30, 4, 30, 12, 10, 12]]
    entry = {"bbox": [10, 4, 20, 8], "segmentation": outline, "keypoints": [12.5, 5.5, 2]}
    write(tmp_path, {"set.json": coco(GAPS, [entry])})
    (exif := Image.Exif())[ExifTags.Base.Orientation] = turn
    Image.fromarray(stored).save(tmp_path / "a.png", "JPEG", exif=exif, quality=100)
    upright = read_picture(tmp_path / "a.png")[..., 0]

    (picture,) = read_truth(tmp_path, None, MASKS).data.pictures
    (label,) = annotations(picture, Size(*upright.shape), in_fractions=False, masks=True)
    assert label["segmentation"] == encoded(upright > 50)
    assert label["bbox"] == rle.toBbox(encoded(upright > 50)).tolist()
    assert upright[int(label["keypoints"][1]), int(label["keypoints"][0])] > 200
