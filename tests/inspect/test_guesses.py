"""A guess of `prep init` is a doubt of `prep run` until the file, the pictures, an example or the user settles it."""

import json
import re
import tomllib

import cv2
import numpy as np
import onnx
import pytest

from tests.support import ROOT, build, random

SAMPLE, PICTURES = ROOT / "configs/sample/yolox_shapes.onnx", ROOT / "calibration/images"


@pytest.fixture
def config(tmp_path):
    return tmp_path / "net.toml"


@pytest.fixture
def init(prep, tmp_path, config):
    def run(model, *options):
        onnx.save(model, tmp_path / "net.onnx")
        finished = prep("init", tmp_path / "net.onnx", "-o", config, *options)
        assert finished.status == 0, finished.err
        return tomllib.loads(config.read_text())

    return run


@pytest.fixture
def doubts(prep, tmp_path, config):
    """Runs the config without its [target], and gives the doubts about guesses."""

    def run():
        config.write_text(re.sub(r"\[target\].*\nboard.*", "", config.read_text()))
        finished = prep("run", config, "--out", tmp_path / "out", "--json")
        assert finished.status == 0, finished.err
        return " ".join(doubt for doubt in json.loads(finished.out)["doubts"] if "guessed" in doubt)

    return run


def pooled(weights, body="y = Flatten(c)", output="y"):
    """A network that sees only the picture's mean colour."""
    body = f"p = GlobalAveragePool(x) c = Conv(p, w) {body}"
    return build(f"net (float[1,3,32,32] x) => (float[1,{len(weights)}] {output}) {{ {body} }}", w=weights)


def test_pictures_settle_a_known_export(init, doubts):
    assert init(onnx.load(SAMPLE), "--images", PICTURES)["guessed"]["outputs"] == {"task": "yolox"}
    assert doubts() == ""


def test_without_pictures_every_guess_stays(init, doubts):
    init(onnx.load(SAMPLE))
    found = doubts()
    assert (
        'outputs.task = "yolox"' in found
        and "the scaling (0 to 255), the colour order (BGR) and the fit" in found
    )


def test_the_user_settles_a_guess_by_changing_it_or_by_deleting_its_line(init, doubts, config):
    init(onnx.load(SAMPLE))
    text = (
        config.read_text().replace('\ncolor = "bgr"', '\ncolor = "rgb"').replace('outputs.task = "yolox"', "")
    )
    config.write_text(text)
    found = doubts()
    assert "scaling" in found and "colour" not in found and "outputs.task" not in found


def test_a_line_of_guessed_that_names_no_key_is_refused(init, prep, config):
    init(onnx.load(SAMPLE))
    config.write_text(
        config.read_text().replace("outputs.task =", 'preprocess.colour = "rgb"\noutputs.task =')
    )
    finished = prep("run", config)
    assert finished.status == 2 and 'the nearest is "preprocess.color"' in finished.err


@pytest.mark.parametrize(
    ("body", "is_settled"), [("y = Flatten(c)", False), ("f = Flatten(c) y = Softmax(f)", True)]
)
def test_steady_numbers_are_classes_only_if_the_file_shows_it(init, doubts, body, is_settled):
    init(pooled(9 * random(5, 3, 1, 1), body), "--images", PICTURES)
    assert ("other kinds of model give such outputs too" in doubts()) != is_settled


@pytest.mark.parametrize("heeds_colour", [True, False])
def test_a_guess_that_makes_no_difference_is_no_doubt(init, doubts, heeds_colour):
    weights = random(64, 3, 1, 1) if heeds_colour else random(64, 1, 1, 1).repeat(3, axis=1)
    init(pooled(weights), "--images", PICTURES)
    assert ("the colour order" in doubts()) == heeds_colour


def test_a_table_of_two_axes_is_no_classifier(init):
    model = build("net (float[1,3,8,8] x) => (float[24,8] y) { y = Reshape(x, s) }", s=np.array([24, 8]))
    assert "task" not in init(model)["outputs"]


def test_a_list_of_characters_alone_does_not_make_a_detector_a_reader(init):
    model = onnx.load(SAMPLE)
    onnx.helper.set_model_props(model, {"character": "circle\nrectangle\ntriangle"})
    assert init(model)["outputs"]["task"] == "yolox"


def test_a_segmenter_gets_its_scaling_from_the_pictures(init):
    """This network takes 0 to 255. With a smaller range its ReLUs stay shut, and it sees nothing."""
    model = build(
        "net (float[1,3,32,32] x) => (float[1,4,32,32] y) { c = Conv(x, w, b) r = Relu(c) y = Conv(r, v) }",
        w=np.float32([[1, -1, 0], [0, 1, -1], [-1, 0, 1]])[..., None, None],
        b=np.float32([-8] * 3),
        v=random(4, 3, 1, 1),
    )
    written = init(model, "--images", PICTURES)
    assert written["outputs"]["task"] == "segment"
    assert (written["preprocess"]["divide_by"], "mean" in written["preprocess"]) == (1, False)


def test_an_example_settles_the_preprocessing(init, doubts, tmp_path):
    photo = PICTURES / "shapes_00.png"
    tensor = np.full((256, 256, 3), 30, np.float32)
    tensor[:144] = cv2.resize(cv2.imread(str(photo)), (256, 144))
    np.save(tmp_path / "input.npy", ((tensor - [100, 110, 120]) / 50).transpose(2, 0, 1)[None])
    keys = init(onnx.load(SAMPLE), "--example", photo, tmp_path / "input.npy")["preprocess"]
    assert (keys["color"], keys["fit"], keys["pad"]) == ("bgr", "letterbox", 30)
    np.testing.assert_allclose(np.multiply(keys["mean"], keys["divide_by"]), [100, 110, 120], atol=0.1)
    assert "[preprocess]" not in doubts()


@pytest.mark.slow
@pytest.mark.parametrize(("name", "divide_by"), [("meet_segmenter", 255), ("person_reid", 1)])
def test_real_models_without_scores_get_their_true_scaling(init, shared, name, divide_by):
    keys = init(onnx.load(shared / f"models/{name}.onnx"), "--images", shared / "coco/train/images")[
        "preprocess"
    ]
    assert (keys["divide_by"], "mean" in keys) == (divide_by, False)
