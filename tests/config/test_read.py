import contextlib
import random
import re
from pathlib import Path

import pytest

from pipeline.config.read import read_config, sections
from pipeline.config.rules import doubts, idle_keys
from pipeline.errors import Refused
from tests.support import ROOT

HEADLINE = (ROOT / "configs/yolox_vim3.toml").read_text()
START = '[model]\npath = "m.onnx"\n'


@pytest.fixture
def read(tmp_path):
    def run(text):
        path = tmp_path / "c.toml"
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(path)

    return run


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + HEADLINE,
        HEADLINE.replace("\n", "\r\n\r\n"),
        re.sub(r'"(bgr|letterbox|yolox|auto|vim3)"', lambda match: match[0].upper(), HEADLINE),
        HEADLINE.replace('"sample/yolox_shapes.onnx"', r"'sample\yolox_shapes.onnx'"),
        HEADLINE.replace("114", "114.0"),
    ],
    ids=["bom", "crlf", "case", "backslash", "float"],
)
def test_a_config_as_people_save_it_reads_like_a_clean_one(read, saved):
    assert read(saved) == read(HEADLINE)


def test_an_unquoted_dotted_name_is_one_name(read):
    assert read(START + '[rename]\ninput.1 = "images"\na.b.c = "d"').rename == {
        "input.1": "images",
        "a.b.c": "d",
    }


def test_paths_are_relative_to_the_config_and_flags_to_the_working_folder(read, tmp_path):
    assert read(HEADLINE).model.path == tmp_path / "sample/yolox_shapes.onnx"
    config = read_config(tmp_path / "c.toml", model=Path("a.onnx"), images=Path("b"))
    assert (config.model.path, config.calibration.images) == (Path("a.onnx"), Path("b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[input]\nheigth = 3", 'input.heigth: no such key; the nearest is "height"'),
        ("[Camera]\nheight = 3", 'no such section; the nearest is "camera"'),
        ("[input]\nmean = 3", "it belongs under [preprocess]"),
        ("[input]\nheight = 320000", "input.height: 320000 is over the limit of 8192"),
        ('[input]\nheight = "640"', "without quotes"),
        ("[input]\nheight = 64.5", "input.height: give a whole number"),
        ("[input]\nheight = true", "input.height: give a whole number"),
        ("[input]\nheight = [384, 640]", "input.height: give a whole number"),
        ("[preprocess]\nmean = 1", "preprocess.color: missing"),
        ('[preprocess]\ncolor = "grey"', 'the nearest is "gray"'),
        ('[preprocess]\ncolor = "rgb"\nstd = [1, 0, 1]', "preprocess.std: should be greater than 0"),
        ('[preprocess]\ncolor = "rgb"\nmean = nan', "preprocess.mean: should be a finite number"),
        ('[preprocess]\ncolor = "rgb"\nmean = [1, 2]', "preprocess.mean: 2 values"),
        ('[calibration]\nimages = "a"', "add [preprocess]"),
        ('[outputs]\ncut = "head0"', "a list of tensor names"),
        ('[target]\nboard = "VIM5"', "target.board"),
        ('[target]\nboard = "vim3l"\nquantization = "int16"', "has no int16"),
        ('[target]\nboard = "vim3"\n[input]\nwidth = "w"', "input.width: the NPU runs fixed sizes only"),
        ('[target]\nboard = "vim3"\nmin_agreement = 0.9', "needs [calibration] and outputs.task"),
        ('[edit]\nconstant = "a"', "[[edit]]"),
        ('[calibration]\nimages = "C:\\Users\\me"', "Windows path"),
        ('[calibration]\nimages = "pictures\\new"', "backslash"),
        ("[input]\nlayout = nchw", "line 4"),
        ("[input]\nheight\xa0= 3", r"holds '\xa0'"),
    ],
)
def test_a_mistake_is_named_with_its_key(read, text, message):
    with pytest.raises(Refused, match=re.escape(message)):
        read(START + text)


def test_utf16_is_named_as_the_cause(read):
    with pytest.raises(Refused, match="save it as UTF-8"):
        read(HEADLINE.encode("utf-16"))


@pytest.mark.parametrize(
    ("keys", "warning"),
    [
        ("mean = 0.45", "divide_by = 255"),
        ("mean = 123\ndivide_by = 255", "divide_by = 1"),
        ("pad = 0", "no effect"),
        ("mean = 0.45\nstd = 0.22\ndivide_by = 255", None),
        ("mean = 127.5\nstd = 127.5", None),
    ],
)
def test_unlikely_preprocessing_gets_a_warning(read, keys, warning):
    config = read(f'{START}[preprocess]\ncolor = "rgb"\n{keys}')
    found = [*doubts(config), *idle_keys(config)]
    assert [warning in text for text in found] == [True] if warning else not found


def test_damaged_configs_are_read_or_refused(read):
    rng, refused = random.Random(0), 0
    for _ in range(300):
        data = bytearray(HEADLINE.encode()[: rng.randrange(1, 2 * len(HEADLINE))])
        for _ in range(rng.randrange(4)):
            data[rng.randrange(len(data))] = rng.choice(b'"[]=.\n\\09a\xff\x00')
        refused += 1
        with contextlib.suppress(Refused):
            read(bytes(data))
            refused -= 1
    assert 50 < refused < 290


def test_the_reference_lists_exactly_the_keys_and_defaults_of_the_code():
    rows = re.findall(
        r"^\| `(\w+\.\w+)` \| ([^|]*) \|",
        (ROOT / "docs/config.md").read_text().split("## The output folder")[0],
        re.MULTILINE,
    )
    fields = {
        f"{name}.{key}": field
        for name, kind in sections().items()
        for key, field in kind.model_fields.items()
    }
    assert sorted(key for key, _ in rows) == sorted(fields)
    for key, documented in rows:
        default = fields[key].default
        assert (documented == "required") == fields[key].is_required(), key
        if default not in (None, []) and not fields[key].is_required():
            shown = default[0] if isinstance(default, list) else default
            assert documented == f"`{str(shown).lower() if isinstance(shown, bool) else shown}`", key
