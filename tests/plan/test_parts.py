"""The sizes that a plan tries, its measure on labels, and the rewriting of a config."""

import json
import tomllib

import numpy as np
import pytest

from pipeline.commands.plan.accuracy import Agreement, OnLabels
from pipeline.commands.plan.sizes import proportions_of, smaller_sizes
from pipeline.config.read import config_in
from pipeline.config.rewrite import moved, with_changes
from pipeline.inference.models import open_models
from pipeline.pictures.files import encode
from pipeline.portable.fit import Size
from scripts.sample.drawing import draw_scene
from tests.support import ROOT


def test_sizes_have_the_pictures_proportions_and_the_full_sizes_remainder():
    assert proportions_of([Size(480, 640), Size(600, 800), Size(640, 480)]) == pytest.approx(4 / 3)
    wide = smaller_sizes(Size(640, 640), 16 / 9, "letterbox")
    assert wide[0] == Size(384, 640) and all(abs(size.height - size.width * 9 / 16) < 32 for size in wide)
    assert smaller_sizes(Size(640, 640), 9 / 16, "letterbox")[0] == Size(640, 384)
    assert Size(608, 608) in smaller_sizes(Size(640, 640), 16 / 9, "stretch")
    assert {side % 32 for size in smaller_sizes(Size(257, 257), 4 / 3, "stretch") for side in size} == {1}
    assert Size(96, 96) in smaller_sizes(Size(112, 112), 1, "crop")


def test_two_sizes_are_compared_in_the_pictures_pixels_and_labels_as_eval_does(prep, tmp_path):
    for part in ("images", "labels"):
        (tmp_path / "data" / part).mkdir(parents=True)
    for number in range(6):
        scene = draw_scene(np.random.default_rng(number), 180, 320, (40, 70), tries=10)
        (tmp_path / f"data/images/{number}.png").write_bytes(encode(scene.picture))
        starts, ends = np.hsplit(scene.boxes / [320, 180, 320, 180], 2)
        rows = np.column_stack([scene.classes, (starts + ends) / 2, ends - starts])
        np.savetxt(tmp_path / f"data/labels/{number}.txt", rows, "%g")
    folders = []
    for height, width in ((256, 256), (128, 224)):
        (config := tmp_path / "net.toml").write_text(
            f'[input]\nheight = {height}\nwidth = {width}\n[preprocess]\ncolor = "bgr"\nfit = "letterbox"\n'
            '[outputs]\ntask = "yolox"'
        )
        model = ROOT / "configs/sample/yolox_shapes.onnx"
        assert prep("run", config, "--model", model, "--out", tmp_path / str(width)).status == 0
        folders.append(open_models(tmp_path / str(width)))
    full, small = folders
    agreement = Agreement.with_float(full, sorted((tmp_path / "data/images").iterdir()))
    assert 0.8 < agreement(small, small.runs["float"]) < agreement(full, full.runs["float"]) == 1
    by_eval = json.loads(prep("eval", small.folder, tmp_path / "data", "--json").out)["float"]
    assert OnLabels.read(full, tmp_path / "data")(small, small.runs["float"]) == by_eval > 0.5


@pytest.mark.parametrize(
    "text",
    [
        '[camera]  # ours\nheight = 540  # half\nwidth = 960\n\n# the board\n[target]\nboard = "vim3"  # last',
        'camera = {height = 540, width = 960}  # ours\ntarget = {board = "vim3"}  # half',
        'camera.height = 540  # half\ntarget.board = "vim3"  # ours\ncamera.width = 960',
        '[target]  # ours\nboard = "vim3"\nmin_fps = 2  # half\n[input]\nheight = 9\n[camera]\nheight = 5\nwidth = 960',
    ],
)
def test_keys_change_in_any_spelling_of_toml_and_the_comments_stay(text):
    layers = [f'a "{number}"\n#' for number in range(6)]
    changes = {"camera.height": None, "input.height": 64, "target.min_fps": 30, "target.int16_layers": layers}
    new = with_changes(text, changes | {"target.silu_to_relu": None}, ["planned"])
    assert tomllib.loads(new) == {
        "camera": {"width": 960},
        "input": {"height": 64},
        "target": {"board": "vim3", "min_fps": 30, "int16_layers": layers},
    }
    assert new.startswith("# planned\n") and "# ours" in new and "# half" in new


def test_every_path_still_leads_to_its_file_from_another_folder(tmp_path):
    text = """
        model.path = 'models\\net.onnx'
        preprocess.color = "rgb"
        outputs = {names = "names.txt", scorer = "score.py:agreement"}
        calibration = {images = "/pictures", crops_by = "../first"}
        [[edit]]
        constant = "anchors"
        file = "anchors.npy"
    """
    old, new = tmp_path / "configs/a.toml", tmp_path / "elsewhere/b.toml"
    before = config_in(text, old)
    after = config_in(written := moved(text, before, old, new), new)
    assert [file.resolve() for file in after.named_files] == [file.resolve() for file in before.named_files]
    assert len(after.named_files) == 6 and '"/pictures"' in written and after.outputs.scorer[1] == "agreement"
