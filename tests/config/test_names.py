"""`outputs.names` takes the files in which people keep their class names."""

import pytest

from pipeline.config.names import read_names
from pipeline.errors import Refused


def names_from(folder, name, text):
    (folder / name).write_text(text, encoding="utf-8")
    return read_names(folder / name, are_characters=False)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "val: images/val\nnc: 2\nnames: [no, sea lion]"),
        ("set.YML", "names:\n  1: sea lion\n  0: no"),
        ("data.yaml", "names: list.txt"),
        ("data.yaml", "nc:\xa02\nnames:\xa0[no,\xa0sea\xa0lion]"),
        ("names.yaml", "- no\n- sea lion"),
        ("names.json", '["no", "sea lion"]'),
        ("config.json", '{"id2label": {"0": "no", "1": "sea lion"}}'),
        ("labels.txt", "0 no\n1: sea lion"),
    ],
)
def test_forms(tmp_path, name, text):
    (tmp_path / "list.txt").write_text("no\nsea lion")
    assert names_from(tmp_path, name, text) == ("no", "sea lion")


@pytest.mark.parametrize("names", [("0 stars", "1 star", "2 stars"), ("1 euro", "2 dollars"), ("0", "1")])
def test_numbers_that_belong_to_the_names_stay(tmp_path, names):
    assert names_from(tmp_path, "names.txt", "\n".join(names)) == names


@pytest.mark.parametrize(
    ("name", "text", "finding"),
    [
        ("data.yaml", "val: images\nnc: 3", "holds no class names"),
        ("data.yaml", "names: {1: a, 2: b}", "no name for class 0"),
        ("names.json", "[a", "is not JSON"),
    ],
)
def test_a_file_without_usable_names_is_refused(tmp_path, name, text, finding):
    with pytest.raises(Refused, match=rf"outputs\.names.*{finding}"):
        names_from(tmp_path, name, text)
