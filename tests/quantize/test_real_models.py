import json

import pytest

from scripts.measure_accuracy import measure
from tests.acuity.runs import prepare

YOLOX = '[preprocess]\ncolor = "bgr"\nfit = "letterbox"\npad = 114\n[outputs]\ntask = "yolox"\ncut = "auto"'


@pytest.mark.slow
def test_yolox_nano_collapses_in_uint8_and_tuning_brings_it_back(shared, tmp_path):
    def listed(part, count):
        photos = sorted((shared / "coco" / part / "images").iterdir())[:count]
        (listing := tmp_path / f"{part}.txt").write_text("".join(f"{photo}\n" for photo in photos))
        return listing

    out = prepare(
        tmp_path, shared / "models/yolox_nano.onnx", YOLOX, listed("train", 24), count=16, target=""
    )
    accuracy = json.loads((out / "manifest.json").read_text())["accuracy"]
    assert accuracy["plain"]["agreement"] < 0.1
    assert accuracy["tuned"]["agreement"] > 0.9
    first_conv = "1177"
    assert accuracy["blame"][0]["tensor"] == first_conv

    floats, tuned = measure(out, listed("val", 32), shared / "coco/val/labels", ["tuned"], acuitylite=False)
    assert tuned["COCO AP"] > 0.88 * floats["COCO AP"] > 25
