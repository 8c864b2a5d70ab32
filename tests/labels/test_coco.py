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
from pipeline.portable.fit import Size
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


def turned_set(root, turns, stated=SIZE):
    """Writes a photo with a bright label for each EXIF orientation. A quarter turn states the sides `stated`."""
    stored = np.zeros((SIZE.height, SIZE.width), np.uint8)
    stored[4:12, 10:30] = 255
    entry = {"bbox": [10, 4, 20, 8], "segmentation": [[10, 4, 30, 4, 30, 12, 10, 12]]}
    document = coco(GAPS, [entry | {"image_id": turn} for turn in turns]) | {"images": []}
    for turn in turns:
        (exif := Image.Exif())[ExifTags.Base.Orientation] = turn
        Image.fromarray(stored).save(root / f"{turn}.jpg", exif=exif, quality=100)
        size = stated if turn > 4 else SIZE
        document["images"].append(
            {"id": turn, "file_name": f"{turn}.jpg", "width": size.width, "height": size.height}
        )
    return read_truth(write(root, {"set.json": document}), None, Wanted("masks", 3, "xyz")).data


@pytest.mark.parametrize("turn", [2, 3, 4])
def test_a_turn_that_keeps_the_sides_is_a_doubt_unless_another_photo_settles_it(tmp_path, turn):
    assert "EXIF orientation" in turned_set(tmp_path, [turn]).warnings[0]

    data = turned_set(tmp_path, [turn, 6])
    (label,) = annotations(data.pictures[0], SIZE, in_fractions=False, masks=True)
    bright = encoded(read_picture(data.pictures[0].path)[..., 0] > 128)
    assert (label["segmentation"], label["bbox"], data.warnings) == (bright, rle.toBbox(bright).tolist(), [])

    data = turned_set(tmp_path, [turn, 6], Size(SIZE.width, SIZE.height))
    (label,) = annotations(data.pictures[0], SIZE, in_fractions=False, masks=True)
    assert (label["bbox"], data.warnings) == ([10, 4, 20, 8], [])


def test_repeated_annotations_and_pictures_count_once(tmp_path):
    document = coco(GAPS, [5, 5, {"image_id": 8, "category_id": 5}, {"image_id": 8, "category_id": 9}])
    document["images"] += [document["images"][0], document["images"][0] | {"id": 8}]
    data = read_truth(write(tmp_path, {"set.json": document, "a.png": None}), None, BOXES).data
    assert [[label.category for label in picture.labels] for picture in data.pictures] == [[1, 2]]
    assert "annotations[1] (and 1 more): it repeats" in data.warnings[0]


def test_two_categories_with_one_id_are_refused(tmp_path):
    document = coco(GAPS, [5])
    document["categories"].append({"id": 5, "name": "y"})
    assert boxes_of(write(tmp_path, {"set.json": document, "a.png": None}))["a.png"][0][0] == 1
    document["categories"].append({"id": 5, "name": "w"})
    with pytest.raises(Refused, match='"y" and "w" both have the id 5'):
        boxes_of(write(tmp_path, {"set.json": document}))
