"""`outputs.names` and `outputs.scorer`, from the config to the output folder."""

import json
from pathlib import Path

import onnx
import pytest

from tests.support import build, random, write_pictures

PICTURES = '[preprocess]\ncolor = "rgb"\ndivide_by = 255\n[calibration]\nimages = "pictures"\n'
TARGET = '[target]\nboard = "vim3"\n'


@pytest.fixture(autouse=True)
def pictures(tmp_path):
    write_pictures(tmp_path / "pictures", 8)


def classifier(**metadata):
    model = build(
        "net (float[1,3,8,8] x) => (float[1,3] y) { c = Conv(x, w)  p = GlobalAveragePool(c)  y = Flatten(p) }",
        w=random(3, 3, 1, 1),
    )
    onnx.helper.set_model_props(model, metadata)
    return model


def names_after(run_config, line, **metadata):
    sections = f'[preprocess]\ncolor = "rgb"\n[outputs]\ntask = "classify"\n{line}'
    return run_config(classifier(**metadata), sections, "--json")


@pytest.mark.parametrize(
    ("line", "names"),
    [
        ("", ["a", "b", "c"]),
        ('names = ["x", "y", 7]', ["x", "y", "7"]),
        ('names = "n.txt"', ["é", "o wl", "z"]),
    ],
)
def test_the_configs_names_outrank_the_files(run_config, tmp_path, line, names):
    (tmp_path / "n.txt").write_bytes("é \r\no wl\r\nz\r\n\r\n".encode("utf-8-sig"))
    assert json.loads(names_after(run_config, line, names="['a', 'b', 'c']").out)["names"] == names


def test_too_few_names_are_refused_from_a_config_and_a_doubt_from_the_file(run_config):
    refused = names_after(run_config, 'names = ["x", "y"]')
    assert refused.status == 2 and "outputs.names: 2 names, and the model has 3 classes" in refused.err
    manifest = json.loads(names_after(run_config, "", names="['a', 'b']").out)
    assert not manifest.get("names") and "the file states 2 names" in manifest["doubts"][0]


def test_names_stay_text_in_the_report(run_config, tmp_path):
    outputs = '[outputs]\ntask = "classify"\nnames = ["<i>a", "<i>b", "<i>c"]\n'
    run_config(classifier(), PICTURES + outputs + TARGET)
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "&lt;i&gt;a" in page and "<i>a" not in page


def scored(run_config, tmp_path, body, floor=""):
    (tmp_path / "mine.py").write_text(f"def score(wanted, got):\n    print('noise')\n    {body}\n")
    return run_config(
        classifier(), f'{PICTURES}[outputs]\nscorer = "mine.py:score"\n{TARGET}{floor}', "--json"
    )


@pytest.mark.parametrize(("limit", "verdict"), [(0.1, "ok"), (1e-9, "accuracy-lost")])
def test_a_scorer_decides_the_verdict(run_config, tmp_path, limit, verdict):
    write_pictures(tmp_path / "pictures", 52)  # fewer answers of yes or no would leave a doubt
    result = scored(run_config, tmp_path, f'return abs(wanted["y"] - got["y"]).max() < {limit}')
    manifest = json.loads(result.out)
    assert (manifest["verdict"], manifest["accuracy"]["metric"]) == (verdict, "score by score")
    assert "mine.py" not in result.out  # so no command can run it from the folder


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return got['z']", "line 3: KeyError"),
        ("return 7", "one number from 0 to 1"),
        ("return (", "SyntaxError"),
    ],
)
def test_a_faulty_scorer_is_refused(run_config, tmp_path, body, message):
    result = scored(run_config, tmp_path, body)
    assert result.status == 2 and "outputs.scorer" in result.err and message in result.err
    assert not (tmp_path / "out").exists()


def test_a_scorer_may_change_the_working_folder(prep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/value.txt").write_text("0.75")
    (tmp_path / "mine/score.py").write_text(
        "import os, pathlib\nos.chdir(os.path.dirname(__file__))\n"
        "def score(wanted, got): return float(pathlib.Path('value.txt').read_text())"
    )
    onnx.save(classifier(), "net.onnx")
    outputs = '[outputs]\nscorer = "mine/score.py:score"\n'
    Path("net.toml").write_text(f'[model]\npath = "net.onnx"\n{PICTURES}{outputs}{TARGET}tune = false')
    result = prep("run", "net.toml", "--out", "out")
    assert (result.status, Path.cwd()) == (0, tmp_path) and "75" in result.out
