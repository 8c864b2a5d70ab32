"""The names of a folder's classes are found wherever its exporter put them."""

import pytest

from pipeline.labels.dataset import Wanted
from pipeline.labels.read import read_truth
from tests.labels.files import write

NAMES = "names: [dog, cat]"
LIST = "dog\ncat\n"


def dog_in(root, files, source, images="ds/test/images", labels="ds/test/labels"):
    """Returns the model's number for the labels' class 0, which is 1 only if the names were found."""
    write(root, {f"{images}/a.png": None, f"{labels}/a.txt": "0 0.5 0.5 0.2 0.2"} | files)
    data = read_truth(root / source, None, Wanted("boxes", 2, ("cat", "dog"))).data
    return next(data.labels()).category, " ".join(data.warnings)


@pytest.mark.parametrize("source", ["ds/test", "ds/test/images", "ds/test/labels"])
@pytest.mark.parametrize(
    "files",
    [
        {"ds/data.yaml": f"val: ../valid/images\ntest: ../test/images\n{NAMES}"},
        {"ds/Pets.YML": f"val: valid/images\n{NAMES}", "ds/args.yaml": "val: true\nname: run"},
        {"pets.yaml": f"path: /content/ds\ntest: test/images\n{NAMES}", "other.yaml": "names: [cat, dog]"},
        {"ds/test/labels/_darknet.labels": LIST},
        {"ds/test/labelmap.txt": LIST},
        {"ds/pets.names": LIST},
        {"ds/labels.txt": "0 dog\n1 cat"},
        {"ds/notes.json": {"categories": [{"id": 0, "name": "dog"}, {"id": 1, "name": "cat"}]}},
    ],
)
def test_names_are_found(tmp_path, files, source):
    assert dog_in(tmp_path, files, source) == (1, "")


@pytest.mark.parametrize(
    ("files", "source"),
    [
        ({"ds/pets.yaml": f"val: images/val\n{NAMES}"}, "ds"),
        ({"ds/pets.yaml": f"val: gone\n{NAMES}"}, "ds"),
        ({"ds/pets.yaml": NAMES}, "ds/images/val"),
        ({"ds/data.yaml": "val: images/val", "ds/classes.txt": LIST}, "ds/data.yaml"),
    ],
)
def test_names_are_found_where_the_splits_lie_inside_images(tmp_path, files, source):
    assert dog_in(tmp_path, files, source, "ds/images/val", "ds/labels/val") == (1, "")


@pytest.mark.parametrize(
    ("files", "number", "warning"),
    [
        ({"data.yaml": f"val: elsewhere\n{NAMES}"}, 1, "does not list its pictures, so that is a guess"),
        ({"ds/data.yaml": f"test: test\n{NAMES}", "ds/test/classes.txt": "cat\ndog"}, 1, "differently"),
        ({"ds/data.yaml": "names: [dog, cat"}, 0, "is not YAML"),
    ],
)
def test_doubtful_names_are_reported(tmp_path, files, number, warning):
    found, warnings = dog_in(tmp_path, files, "ds/test")
    assert found == number and warning in warnings
