import json

import cv2
import numpy as np
import pytest

from pipeline.pictures.files import encode, read_picture
from tests.support import small_net, write_pictures

SECTIONS = '[calibration]\nimages = "pictures"\n[preprocess]\nfit = "letterbox"\n'


def listed(tmp_path):
    folder = tmp_path / "out/calibration"
    return [folder / line for line in (folder / "dataset.txt").read_text().splitlines()]


@pytest.mark.parametrize("apply", ["graph", "toolkit", "host"])
@pytest.mark.parametrize("color", ["bgr", "gray"])
def test_files_hold_the_picture_fitted_as_at_run_time(run_config, tmp_path, apply, color):
    picture = read_picture(write_pictures(tmp_path / "pictures", 1) / "000.png")  # 40x70
    model = small_net(28, 35, channels=1 if color == "gray" else 3)
    assert (
        run_config(model, f'{SECTIONS}color = "{color}"\nmean = 100\nstd = 50\napply = "{apply}"').status == 0
    )
    picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY if color == "gray" else cv2.COLOR_RGB2BGR)
    expected = np.full((28, 35, *picture.shape[2:]), 114, np.uint8)
    expected[:20] = cv2.resize(picture, (35, 20))
    (file,) = listed(tmp_path)
    if apply == "host":
        planar = np.atleast_3d(expected).transpose(2, 0, 1)[None]
        np.testing.assert_allclose(np.load(file), (planar - 100.0) / 50, atol=1e-6)
    else:
        np.testing.assert_array_equal(cv2.imread(str(file), cv2.IMREAD_UNCHANGED), expected)


def test_an_input_of_pixels_gets_scale_1_from_dim_pictures_behind_a_resize(run_config, tmp_path):
    for path in write_pictures(tmp_path / "pictures", 5).iterdir():
        path.write_bytes(encode(read_picture(path) // 2))
    sections = (
        f'{SECTIONS}color = "bgr"\n[camera]\nheight = 60\nwidth = 90\n[target]\nboard = "vim3"\ntune = false'
    )
    record = json.loads(run_config(small_net(), sections, "--json").out)
    assert record["inputs"][0]["encoding"] == {"dtype": "uint8", "scale": 1, "zero_point": 0}
    brightest = [
        cv2.resize(read_picture(file).astype(np.float32), (12, 8)).max() for file in listed(tmp_path)
    ]
    assert [value > 254.99 for value in brightest] == [False] * 4 + [True]
    assert not set(record["calibration"]["unseen"]) & set(record["calibration"]["sources"].values())


def test_an_unreadable_picture_stops_the_run(run_config, tmp_path):
    (write_pictures(tmp_path / "pictures") / "bad.JPG").write_text("not a picture")
    result = run_config(small_net(), f'{SECTIONS}color = "rgb"')
    assert result.status == 2 and "bad.JPG" in result.err
