"""The search for the colour order and scaling, through `prep init` and `prep run`."""

import json
import tomllib

import onnx
import pytest

from pipeline.config.recipes import Recipe, other_color
from pipeline.tasks.task import IMAGENET
from tests.acuity.runs import PICTURES
from tests.support import ROOT, write_pictures

SAMPLE = ROOT / "configs/sample/yolox_shapes.onnx"


def doubts_of(prep, tmp_path, model, task, keys, pictures):
    lines = "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())
    (tmp_path / "net.toml").write_text(
        f'[model]\npath = "{model}"\n[preprocess]\n{lines}[outputs]\ntask = "{task}"\n'
        f'[calibration]\nimages = "{pictures}"\ncount = 128'
    )
    result = prep("run", tmp_path / "net.toml", "--out", tmp_path / "out", "--json")
    assert result.status == 0, result.err
    return [doubt for doubt in json.loads(result.out)["doubts"] if doubt.startswith("[preprocess]")]


def test_run_doubts_a_wrong_scaling_and_says_what_to_write(prep, tmp_path):
    assert not doubts_of(prep, tmp_path, SAMPLE, "yolox", {"color": "bgr"}, PICTURES)
    (doubt,) = doubts_of(prep, tmp_path, SAMPLE, "yolox", {"color": "bgr", "divide_by": 255}, PICTURES)
    assert "BGR 0 to 255" in doubt and "divide_by = 1" in doubt


def initialised(prep, tmp_path, model, pictures, *flags):
    result = prep("init", model, "--images", pictures, "-o", tmp_path / "net.toml", "--json", *flags)
    assert result.status == 0, result.err
    text = (tmp_path / "net.toml").read_text()
    return json.loads(result.out), Recipe.of(tomllib.loads(text)["preprocess"]), text


def test_init_writes_the_winner_with_its_evidence(prep, tmp_path):
    """The sample, made to take 0 to 1 where a YOLOX takes 0 to 255."""
    model = onnx.load(SAMPLE)
    first = next(node for node in model.graph.node if node.op_type == "Conv")
    weights = next(weight for weight in model.graph.initializer if weight.name == first.input[1])
    weights.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weights) * 255, weights.name))
    onnx.save(model, tmp_path / "net.onnx")
    said, recipe, text = initialised(prep, tmp_path, tmp_path / "net.onnx", PICTURES, "--preset", "yolox")
    assert recipe.scaling == "0 to 1" and said["search"]["scaling"]["winner"]["divide_by"] == 255
    assert "# Scaling: 0 to 1 beats the guess, 0 to 255" in text


def test_init_keeps_the_guess_where_the_pictures_show_nothing(prep, tmp_path):
    said, recipe, text = initialised(prep, tmp_path, SAMPLE, write_pictures(tmp_path / "noise", 8))
    assert str(recipe) == "BGR 0 to 255" and said["search"]["scaling"]["winner"] is None
    assert "nothing clearly beats the guess" in text and "won on your pictures" not in text


def test_a_usual_mean_stays_with_its_colour():
    swapped = other_color(Recipe.of({"color": "rgb", **IMAGENET}))
    assert (swapped.color, swapped.mean) == ("bgr", (0.406, 0.456, 0.485))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "task", "true", "colour_shows"),
    [
        ("yolox_nano", "yolox", {"color": "bgr"}, True),
        ("yolov5n", "yolov5", {"color": "rgb", "divide_by": 255}, True),
        ("yunet_n_320_320", "yunet", {"color": "bgr"}, True),
        ("resnet18", "classify", {"color": "rgb", **IMAGENET}, True),
        ("yolo11n_pose", "yolo-pose", {"color": "rgb", "divide_by": 255}, False),
        ("ultraface_rfb_320", "detect", {"color": "rgb", "mean": 127.5, "std": 127.5}, False),
    ],
)
def test_real_models(prep, shared, tmp_path, name, task, true, colour_shows):
    def doubts(recipe):
        model, pictures = shared / f"models/{name}.onnx", shared / "coco/train/images"
        keys = recipe.keys | {"fit": "crop" if task == "classify" else "letterbox"}
        return " ".join(doubts_of(prep, tmp_path, model, task, keys, pictures))

    true = Recipe.of(true)
    assert not doubts(true)
    if colour_shows:
        assert f"far better with {true} " in doubts(other_color(true))
    far_off = Recipe.of({"color": true.color, "divide_by": 255 if true.scaling == "0 to 255" else 1})
    assert true.scaling in doubts(far_off)


@pytest.mark.slow
def test_centerface_keeps_rgb_from_0_to_255(prep, shared, tmp_path):
    _, recipe, _ = initialised(
        prep, tmp_path, shared / "models/centerface.onnx", shared / "coco/train/images"
    )
    assert str(recipe) == "RGB 0 to 255"
