import json

import pytest

from tests.support import ROOT


@pytest.mark.slow
def test_yolox_nano_keeps_its_ap_on_camera_frames(prep, shared, tmp_path):
    config = (
        (ROOT / "configs/yolox_vim3.toml").read_text().replace("[calibration]", "[calibration]\ncount = 2")
    )
    (tmp_path / "c.toml").write_text(config + "tune = false\n")
    photos = sorted((shared / "coco/train/images").iterdir())[:3]
    (tmp_path / "list.txt").write_text("\n".join(map(str, photos)))
    arguments = ["--model", shared / "models/yolox_nano.onnx", "--images", tmp_path / "list.txt", "--json"]
    record = json.loads(prep("run", tmp_path / "c.toml", "--out", tmp_path / "out", *arguments).out)
    assert record["inputs"][0]["sizes_of_dim"] == [960, 540, 3, 1]
    assert json.loads(prep("eval", tmp_path / "out", shared / "coco/val", "--json").out)["float"] >= 0.33
