"""`import vim3_prep` does what the commands do."""

import json

import cv2
import numpy as np
import pytest
import vim3_prep

from tests.support import ROOT

PICTURES = ROOT / "calibration/images"
CONFIG = f"""[model]
path = {json.dumps(str(ROOT / "configs/sample/yolox_shapes.onnx"))}
[preprocess]
color = "bgr"
fit = "letterbox"
[outputs]
task = "yolox"
cut = "auto"
[calibration]
images = {json.dumps(str(PICTURES))}
count = 8
[target]
board = "vim3"
tune = false
routes = ["pegasus"]
"""


@pytest.fixture
def config(tmp_path):
    (tmp_path / "net.toml").write_text(CONFIG)
    return tmp_path / "net.toml"


def test_it_runs_in_silence_and_predicts_what_try_shows(config, prep, tmp_path, capsys):
    result = vim3_prep.run(str(config), out=str(tmp_path / "out"))
    file = sorted(PICTURES.glob("*.[jp][pn]g"))[0]
    found = [
        vim3_prep.open(result.folder, quantized=how).predict(cv2.imread(str(file))) for how in (False, True)
    ]
    assert capsys.readouterr() == ("", "")
    assert result.manifest == json.loads((tmp_path / "out/manifest.json").read_text())
    assert result.verdict == result.manifest["verdict"]
    assert found[0] and found[0] != found[1]
    shown = json.loads(prep("try", result.folder, file, "--json").out)["pictures"][0]
    assert json.loads(json.dumps(found)) == [shown["float"], shown["quantized"]]

    for wrong in (None, np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3))):
        with pytest.raises(vim3_prep.Refused, match="give BGR pixels"):
            vim3_prep.open(result.folder).predict(wrong)


def test_bad_input_and_a_failed_gate_raise_their_own_errors(config, tmp_path):
    with pytest.raises(vim3_prep.Refused, match=r"missing\.toml"):
        vim3_prep.run(tmp_path / "missing.toml")
    with pytest.raises(vim3_prep.Refused, match=r"holds no manifest\.json"):
        vim3_prep.open(tmp_path)
    config.write_text(CONFIG + "min_agreement = 1")
    with pytest.raises(vim3_prep.CheckFailed, match=r"target\.min_agreement"):
        vim3_prep.run(config, out=tmp_path / "out")
