import json

import numpy as np
import onnx
import pytest

from tests.inspect.models import small, without_tuning
from tests.support import ROOT, build, random


@pytest.mark.parametrize(
    ("name", "kind", "shape"),
    [
        ("yolov5_vim3", "yolov5", [1, 3, 384, 640]),
        ("yolov8_vim3", "yolov8", [1, 3, 384, 640]),
        ("classifier_vim3", "imagenet", [1, 224, 224, 3]),
        ("centernet_host", "centernet", [1, 3, 448, 800]),
    ],
)
def test_runs_on_a_model_of_its_kind(prep, tmp_path, pictures, name, kind, shape):
    onnx.save(small(kind), model := tmp_path / "model.onnx")
    (config := tmp_path / "config.toml").write_text((ROOT / "configs" / f"{name}.toml").read_text())
    out = tmp_path / "out"
    finished = prep(
        "run", without_tuning(config), "--model", model, "--images", pictures, "--out", out, "--json"
    )
    assert finished.status == 0, finished.err
    assert json.loads(finished.out)["inputs"][0]["shape"] == shape
    assert (out / "tail.onnx").exists() == (kind != "imagenet")
    assert bool(list(out.glob("calibration/*.npy"))) == (kind == "centernet")


def test_edits_and_renames(prep, tmp_path):
    text = """g (float[1,3,8,8] "input.1") => (float[1,64,6] "523") {
        map = Conv("input.1", weights)
        flat = Reshape(map, head_shape)
        [head_transpose] "523" = Transpose<perm = [0, 2, 1]>(flat)
    }"""
    onnx.save(
        build(text, weights=random(6, 3, 1, 1), head_shape=np.array([1, 6, 64])), tmp_path / "model.onnx"
    )
    config = ROOT / "configs/edit_and_rename.toml"
    finished = prep("run", config, "--model", tmp_path / "model.onnx", "--out", tmp_path / "out", "--json")
    assert finished.status == 0, finished.err
    record = json.loads(finished.out)
    ports = [(port["name"], port["shape"]) for port in record["inputs"] + record["outputs"]]
    assert ports == [("images", [1, 3, 8, 8]), ("head", [1, 8, 8, 6])]
