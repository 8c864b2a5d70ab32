"""Matching the data's classes with the model's."""

import pytest

from pipeline.errors import Refused
from pipeline.labels.coco_classes import COCO_NAMES
from pipeline.labels.dataset import Wanted
from pipeline.labels.read import read_truth
from tests.labels.files import coco, write

PETS = ("cat", "guinea pig", "dog")


def matched(source, wanted):
    data = read_truth(source, None, wanted).data
    return [label.category for label in data.labels()], " ".join(data.warnings)


def in_coco(root, categories, count, names=(), used=None):
    write(root, {"set.json": coco(categories, used or list(categories)), "a.png": None})
    return matched(root, Wanted("boxes", count, names))


@pytest.mark.parametrize(
    ("categories", "count", "names", "classes", "warning"),
    [
        ({2: "Dog", 7: "cat", 9: "guinea_pig"}, 3, PETS, [2, 0, 1], ""),
        ({18: "dog"}, 3, PETS, [2], ""),
        ({1: "cafe\u0301", 2: "cat"}, 2, ("cat", "Caf\u00e9"), [1, 0], ""),
        ({1: "person", 2: "car"}, 80, (), [0, 2], "names of COCO's own 80 classes, which is a guess"),
        ({1: "Mensch", 18: "Hund"}, 80, (), [0, 16], "ids of COCO's own 80 classes, which is a guess"),
        ({1: "person"}, 1, (), [0], ""),
        ({9: "a", 1: "b", 5: "c"}, 3, (), [2, 0, 1], "sorted order of the category ids, which is a guess"),
        ({1: "Katze", 2: "Meerschwein", 3: "Hund"}, 3, PETS, [0, 1, 2], "are not the model's"),
        ({1: "cat", 2: "cavy", 3: "dog"}, 3, PETS, [0, 1, 2], 'taken for "guinea pig", which is a guess'),
        ({1: "dog", 2: "cats", 3: "guinea pig"}, 3, PETS, [2, 1], 'left out; the nearest is "cat"'),
        ({1: "person", 18: "dog", 90: "toothbrush"}, 80, (), [0, 16, 79], "COCO's own 80 classes"),
        ({4: "a", 9: "b"}, None, (), [0, 1], "sorted order of the category ids, which is a guess"),
        ({0: "a", 3: "d"}, 5, (), [0, 3], "as a class number, which is a guess"),
        ({2: "b", 5: "e"}, 5, (), [1, 4], "from 1, which is a guess"),
    ],
)
def test_coco_categories(tmp_path, categories, count, names, classes, warning):
    found, warnings = in_coco(tmp_path, categories, count, names)
    assert found == classes
    assert warning in warnings and bool(warning) == bool(warnings)


def test_some_categories_of_unknown_numbering_are_refused(tmp_path):
    with pytest.raises(Refused, match=r"2 categories, and the model has 5 classes.*outputs\.names"):
        in_coco(tmp_path, {1: "a", 3: "c"}, 5)


def test_roboflows_parent_category_is_no_class(tmp_path):
    document = coco({0: "pets", 1: "cat", 2: "dog"}, [1, 2])
    for category in document["categories"]:
        category["supercategory"] = "pets" if category["id"] else "none"
    write(tmp_path, {"set.json": document, "a.png": None})
    assert matched(tmp_path, Wanted("boxes", 2))[0] == [0, 1]


@pytest.mark.parametrize(("count", "names", "classes"), [(3, PETS, [2, 0]), (2, (), [0, 1])])
def test_label_files_follow_their_names(tmp_path, count, names, classes):
    lines = "0 0.5 0.5 0.1 0.1\n1 0.5 0.5 0.1 0.1"
    write(tmp_path, {"images/a.png": None, "labels/a.txt": lines, "labels/classes.txt": "dog\r\ncat\r\n"})
    assert matched(tmp_path, Wanted("boxes", count, names)) == (classes, "")


@pytest.mark.parametrize(
    ("folders", "count", "names", "classes", "is_guess"),
    [
        (["cat", "dog"], 3, PETS, [0, 2], False),
        (["train/dog", "val/cat"], 3, PETS, [0], False),
        (["bus", "train"], 2, ("train", "bus"), [1, 0], False),
        (["007", "281"], 1000, (), [7, 281], False),
        (["0", "2"], 3, PETS, [0, 2], False),
        (["10", "2"], 11, (), [10, 2], True),
        (["1", "2", "3"], 3, (), [0, 1, 2], True),
        (["ant", "bee"], 2, (), [0, 1], True),
    ],
)
def test_class_folders(tmp_path, folders, count, names, classes, is_guess):
    write(tmp_path, {f"{folder}/a.png": None for folder in [*folders, ".ipynb_checkpoints"]})
    found, warnings = matched(tmp_path, Wanted("classes", count, names))
    assert (found, "guess" in warnings) == (classes, is_guess)


@pytest.mark.parametrize(
    ("files", "finding"),
    [
        (["ant/a.png", "bee/a.png"], "2 class folders, and the model has 3 classes"),
        (["0/a.png", "7/a.png"], "class 7 is beyond"),
        (["a.png"], "no subfolder with pictures"),
        (["images/a.png", "labels/a.txt"], "holds images/ and labels/"),
    ],
)
def test_class_folders_that_do_not_fit_are_refused(tmp_path, files, finding):
    with pytest.raises(Refused, match=finding):
        matched(write(tmp_path, dict.fromkeys(files)), Wanted("classes", 3))


@pytest.mark.parametrize(
    ("keys", "count", "classes", "warning"),
    [
        ("names: [person, car]", 80, [0, 2], "by the names of COCO's own 80 classes, which is a guess"),
        (f"names: {sorted(COCO_NAMES)}", 80, [4, 47], "by the names of COCO's own 80 classes"),
        (f"names: {list(COCO_NAMES)}", 80, [0, 1], ""),
        ("names: [nut, bolt]", 80, [0, 1], "the labels have 2 classes and the model has 80"),
        ("nc: 2", 80, [0, 1], "the labels have 2 classes and the model has 80"),
        ("names: [person, car]", 2, [0, 1], ""),
    ],
)
def test_labels_for_a_model_without_names(tmp_path, keys, count, classes, warning):
    lines = "0 0.5 0.5 0.1 0.1\n1 0.5 0.5 0.1 0.1"
    write(tmp_path, {"images/a.png": None, "labels/a.txt": lines, "data.yaml": f"val: images\n{keys}"})
    found, warnings = matched(tmp_path, Wanted("boxes", count))
    assert found == classes
    assert warning in warnings and bool(warning) == bool(warnings)


def test_drawings_are_neither_pictures_nor_a_class(tmp_path):
    write(tmp_path, dict.fromkeys(["ant/a.png", "ant/a.try.png", "drawn/a.try.png", "fly/b.png"]))
    assert matched(tmp_path, Wanted("classes", 2))[0] == [0, 1]


def test_only_the_labels_of_the_kept_classes_are_scored(tmp_path):
    write(tmp_path, {"set.json": coco({2: "dog", 7: "cat"}, [2, 7, 2]), "a.png": None})
    assert set(matched(tmp_path, Wanted("boxes", 3, PETS, kept_classes=(2,)))[0]) == {2}
    with pytest.raises(Refused, match=r'no label of the classes in outputs\.classes, "guinea pig"'):
        matched(tmp_path, Wanted("boxes", 3, PETS, kept_classes=(1,)))
