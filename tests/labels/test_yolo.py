"""Label files of Ultralytics and Darknet, as people keep them."""

from pathlib import Path

import pytest

from pipeline.errors import Refused
from pipeline.labels.dataset import Wanted
from pipeline.labels.read import read_truth
from tests.labels.files import BOXES, boxes_of, in_pixels, write

LINE = "1 0.5 0.5 0.2 0.5\n"
FOUND = {"a.png": [[1, 40, 10, 20, 20]], "b.png": []}
POSE = Wanted("keypoints", 3, keypoints=2)
MASKS = Wanted("masks", 3)


def pair(images="images", labels="labels", text=LINE):
    return {f"{images}/a.png": None, f"{images}/b.png": None, f"{labels}/a.txt": text}


TRAIN = {"images/train/t.png": None, "labels/train/t.txt": LINE}
SPLIT = TRAIN | pair("images/val", "labels/val")
ROBOFLOW = {"train/images/t.png": None, "train/labels/t.txt": LINE} | pair("valid/images", "valid/labels")


@pytest.mark.parametrize(
    ("files", "source", "images"),
    [
        (pair(), "", None),
        (pair("Images", "Labels"), "", None),
        (pair() | {"labels/classes.txt": "x\ny\nz\n", "images/._a.png": "junk"}, "", None),
        (pair(), "labels", None),
        (SPLIT, "", None),
        (SPLIT, "images/val", None),
        (SPLIT, "labels/val", None),
        (SPLIT, "", "images/val"),
        (ROBOFLOW, "", None),
        (pair("obj", "obj") | {"obj/notes.json": {}}, "obj", None),
        (pair("photos", "boxes"), "boxes", "photos"),
    ],
)
def test_folders(tmp_path, files, source, images):
    root = write(tmp_path / "images", files)  # a name that must not mislead
    assert boxes_of(root / source, images and root / images) == FOUND


def test_the_working_directory_may_be_the_folder_of_pictures(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, SPLIT) / "images/val")
    assert boxes_of(Path()) == FOUND


@pytest.mark.parametrize(
    ("files", "text"),
    [
        (SPLIT, "train: images/train\nval: images/val\nnames: [x, y, z]"),
        (SPLIT, "\ufeffpath: .\r\nval: images\\val\r\nnames:\r\n  0: x\r\n  1: y\r\ntest:\r\n"),
        (SPLIT, "path: /content/datasets/gone\nval: images/val"),
        (SPLIT, "path: ../datasets/gone\nval: [images/val]"),
        (SPLIT, "val: C:\\Users\\me\\set\\images\\val"),
        (pair("set/images/val", "set/labels/val"), "path: set\nval: images/val"),
        (ROBOFLOW, "val: ../valid/images\nnc: 3"),
        (ROBOFLOW, "val: valid"),
        (SPLIT | {"val.txt": "./images/val/a.png\r\n\r\n/home/me/set/images/val/b.png"}, "val: val.txt"),
    ],
)
def test_data_yaml(tmp_path, files, text):
    write(tmp_path, files | {"data.yaml": text})
    assert boxes_of(tmp_path / "data.yaml") == boxes_of(tmp_path) == FOUND


def test_names_that_yaml_would_take_for_other_values_stay(tmp_path):
    write(tmp_path, pair() | {"data.yaml": "val: images\nnames: [no, 007, on]"})
    assert read_truth(tmp_path, None, BOXES).data.categories == {0: "no", 1: "007", 2: "on"}


@pytest.mark.parametrize(
    ("text", "finding"),
    [
        ("train: images/train", "has no `val`"),
        ("val: valid/images", 'val: no folder or file "valid/images"'),
        ("val: images/val\nnames: [a, b", "line 2 is not YAML"),
        ("val: images/val\nnames: {a: b}", "names must be a list"),
        ("val: images/val\nkpt_shape: [17, 4]", "kpt_shape must be"),
        ("- val", "is not a data.yaml"),
    ],
)
def test_a_wrong_data_yaml_is_refused(tmp_path, text, finding):
    with pytest.raises(Refused, match=f"data.yaml.*{finding}"):
        boxes_of(write(tmp_path, SPLIT | {"data.yaml": text}))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\r\n1 0.5 0.5 0.2 0.5 \r\n\r\n",
        "1.0\t5e-1  .5 0.2 0.5",
        "1 0.4 0.25 0.6 0.25 0.5 0.75",
        "1 0.5 0.5 0.2 0.5 0.45 0.3 2 0 0 0",
    ],
)
def test_forms_of_a_line_for_a_box_model(tmp_path, text):
    assert boxes_of(write(tmp_path, pair(text=text))) == FOUND


@pytest.mark.parametrize(
    ("line", "finding"),
    [
        ("1 50 20 20 20", "50 is not a fraction"),
        ("3 0.5 0.5 0.1 0.1", "class 3 is beyond the model's 3 classes"),
        ("cat 0.5 0.5 0.1 0.1", '"cat" is not a number'),
        ("1 0,5 0,5 0,1 0,1", '"0,5" is not a number'),
        ("1 nan 0.5 0.1 0.1", '"nan" is not a number'),
        ("0.5 0.5 0.1 0.1 1", "0.5 is not a class number"),
        ("1 0.5 0.5 0.1 0.1 0.93", "has 6 numbers"),
        ("1 0.5 0.5", "has 3 numbers"),
        ("1 0.5 0.5 -0.1 0.1", "negative width"),
    ],
)
def test_a_wrong_line_is_refused_by_its_number(tmp_path, line, finding):
    with pytest.raises(Refused, match=f'a.txt", line 3.*{finding}'):
        boxes_of(write(tmp_path, pair(text=f"{LINE}\n{line}")))


@pytest.mark.parametrize(
    ("files", "finding"),
    [(pair(labels="boxes"), "no picture has a label file"), (pair(text="\n"), "has no labelled object")],
)
def test_no_label_at_all_is_refused(tmp_path, files, finding):
    with pytest.raises(Refused, match=finding):
        boxes_of(write(tmp_path, files))


def test_slips_are_left_out_with_a_warning(tmp_path):
    write(tmp_path, pair(text=LINE + LINE + "0 0.5 0.5 0 0.1") | {"labels/b.png.txt": LINE})
    assert boxes_of(tmp_path) == FOUND
    stray, flat, twice = read_truth(tmp_path, None, BOXES).data.warnings
    assert "b.png.txt" in stray and "line 3: the box has no area" in flat and "line 2: it repeats" in twice


@pytest.mark.parametrize("points", ["0.45 0.3 2 0 0 0", "0.45 0.3 0 0"])
@pytest.mark.parametrize("stated", [False, True])
def test_keypoints_with_two_or_three_numbers(tmp_path, points, stated):
    shape = f"kpt_shape: [2, {len(points.split()) // 2}]" if stated else ""
    write(tmp_path, pair(text=f"{LINE.strip()} {points}") | {"data.yaml": f"val: images\n{shape}"})
    assert in_pixels(read_truth(tmp_path, None, POSE))[0][0]["keypoints"] == [45, 12, 2, 0, 0, 0]


@pytest.mark.parametrize(
    ("shape", "finding"), [("", "line 1 has 8 numbers"), ("kpt_shape: [1, 3]", "line 1 has 1 keypoints")]
)
def test_other_keypoints_than_the_models_are_refused(tmp_path, shape, finding):
    write(tmp_path, pair(text=f"{LINE.strip()} 0.4 0.4 2") | {"data.yaml": f"val: images\n{shape}"})
    with pytest.raises(Refused, match=finding):
        read_truth(tmp_path, None, POSE)


@pytest.mark.parametrize("wanted", [MASKS, POSE])
def test_boxes_alone_score_only_boxes(tmp_path, wanted):
    truth = read_truth(write(tmp_path, pair()), None, wanted)
    assert truth.kind == "boxes"
    assert 'a.txt", line 1: the labels are boxes only' in truth.data.warnings[0]


@pytest.mark.parametrize("path", ["/content/project/sets/pets", "D:\\sets\\pets", "../datasets/sets/pets"])
def test_a_path_from_another_machine_is_followed_by_its_end(tmp_path, path):
    other = {"images/val/other.png": None, "labels/val/other.txt": LINE}
    files = pair("sets/pets/images/val", "sets/pets/labels/val")
    file = write(tmp_path, files | {"data.yaml": f"path: {path}\nval: images/val"}) / "data.yaml"
    assert boxes_of(file) == FOUND and not read_truth(file, None, BOXES).data.warnings
    write(tmp_path, other)
    assert boxes_of(file) == FOUND and "fits both" in read_truth(file, None, BOXES).data.warnings[0]


def test_a_renamed_copy_of_a_data_set_keeps_its_own_pictures(tmp_path):
    write(tmp_path / "pets", {"images/val/old.png": None, "labels/val/old.txt": LINE})
    assert boxes_of(write(tmp_path / "pets2", SPLIT | {"data.yaml": "path: pets\nval: images/val"})) == FOUND


@pytest.mark.parametrize("val", ["images", "val.txt"])
def test_drawings_are_not_scored(tmp_path, val):
    listing = "images/a.png\nimages/a.try.png\nimages/b.png"
    write(tmp_path, pair() | {"images/a.try.png": None, "val.txt": listing, "data.yaml": f"val: {val}"})
    assert boxes_of(tmp_path) == FOUND


def test_a_label_file_may_spell_its_accents_in_the_other_way(tmp_path):
    write(tmp_path, {"images/e\u0301.png": None, "labels/\u00e9.txt": LINE})
    assert list(boxes_of(tmp_path).values()) == [FOUND["a.png"]]
