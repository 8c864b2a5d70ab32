"""The preprocess and camera stages, through `prep run`, against preprocessing written out by hand."""

import json

import cv2
import numpy as np
import onnx
import pytest

from pipeline.portable.fit import Fit, Size
from tests.support import build, outputs_of, random, small_net

MEAN, STD = np.array([103.5, 116.3, 123.7]), np.array([57.4, 50.1, 64.4])
TRAINED = f'[preprocess]\ncolor = "bgr"\nmean = {MEAN.tolist()}\nstd = {STD.tolist()}\n'
FRAME = np.random.default_rng(1).integers(0, 256, (30, 50, 3)).astype(np.float32)


def resized(picture, height, width):
    return cv2.resize(picture, (width, height))


def padded(picture, top, bottom):
    return np.pad(picture, ((top, bottom), (0, 0), (0, 0)), constant_values=114)


# FRAME for a 16x20 network.
BY_HAND = {
    "stretch": resized(FRAME, 16, 20),
    "crop": resized(FRAME[3:27, 10:40], 16, 20),
    "letterbox": padded(resized(FRAME, 12, 20), 0, 4),
    "letterbox-center": padded(resized(FRAME, 12, 20), 2, 2),
}


def tensor(picture, layout):
    return np.ascontiguousarray(
        (picture.transpose(2, 0, 1) if layout == "nchw" else picture)[None], np.float32
    )


@pytest.fixture
def prepared(run_config, tmp_path):
    def run(model, sections):
        result = run_config(model, sections)
        assert result.status == 0, result.err
        new = onnx.load(tmp_path / "out/model.onnx")
        onnx.checker.check_model(new, full_check=True)
        return new

    return run


@pytest.mark.parametrize("fit", BY_HAND)
@pytest.mark.parametrize("apply", ["graph", "toolkit", "host"])
@pytest.mark.parametrize(
    ("network", "camera", "opset"), [("nchw", "nchw", 9), ("nchw", "nhwc", 18), ("nhwc", "nhwc", 11)]
)
def test_frames_reach_the_network_as_in_training_border_included(
    prepared, fit, apply, network, camera, opset
):
    model = small_net(16, 20, layout=network, opset=opset)
    sections = f'{TRAINED}fit = "{fit}"\ncrop_fraction = 0.8\napply = "{apply}"\n'
    new = prepared(model, f'{sections}[camera]\nheight = 30\nwidth = 50\nlayout = "{camera}"')
    given = FRAME if apply == "graph" else (FRAME[..., ::-1] - MEAN) / STD
    (expected,) = outputs_of(model, {"x": tensor((BY_HAND[fit][..., ::-1] - MEAN) / STD, network)})
    np.testing.assert_allclose(outputs_of(new, {"x": tensor(given, camera)})[0], expected, atol=1e-3)
    assert "Pad" not in [node.op_type for node in new.graph.node]


def test_the_resize_feeds_every_reader_and_has_sizes(run_config, tmp_path):
    model = build(
        "net (float[1,3,7,11] x) => (float[?,?,?,?] y) { a = Conv(x, w)  b = Neg(x)  y = Concat<axis=1>(a, b, x) }",
        w=random(2, 3, 1, 1),
    )
    result = run_config(model, "[camera]\nheight = 30\nwidth = 50")
    assert "resized to 7x11" in result.out and "warning" not in result.out  # the config chose that price
    new = onnx.load(tmp_path / "out/model.onnx")
    (reader,) = (node for node in new.graph.node if "x" in node.input)
    assert reader.op_type == "Resize" and len(reader.input) == 4


@pytest.mark.parametrize("interpolation", ["nearest", "cubic"])
@pytest.mark.parametrize("camera", [(32, 40), (30, 50), (94, 46)])
def test_other_interpolations_equal_opencv(prepared, interpolation, camera):
    model = small_net(16, 20)
    sections = f'[preprocess]\ncolor = "rgb"\ninterpolation = "{interpolation}"\n'
    new = prepared(model, sections + "[camera]\nheight = {}\nwidth = {}".format(*camera))
    frame = resized(FRAME, *camera)
    small = cv2.resize(frame, (20, 16), interpolation=getattr(cv2, f"INTER_{interpolation.upper()}"))
    (expected,) = outputs_of(model, {"x": tensor(small, "nchw")})
    np.testing.assert_allclose(outputs_of(new, {"x": tensor(frame, "nchw")})[0], expected, atol=0.02)


def test_a_free_batch_stays_free_behind_the_camera(prepared):
    sections = '[input]\nbatch = "n"\n[camera]\nheight = 30\nwidth = 50\n[preprocess]\ncolor = "rgb"\nfit = "letterbox"'
    new = prepared(small_net(16, 20), sections)
    assert outputs_of(new, {"x": random(3, 3, 30, 50)})[0].shape == (3, 4, 16, 20)


@pytest.mark.parametrize(("camera", "channels"), [("", 1), ('[camera]\ncolor = "bgr"', 3)])
def test_a_grey_network_takes_colour_only_when_asked(prepared, camera, channels):
    model = small_net(30, 50, channels=1)
    new = prepared(model, f'[preprocess]\ncolor = "gray"\ndivide_by = 255\n{camera}')
    grey = cv2.cvtColor(FRAME, cv2.COLOR_BGR2GRAY)[..., None]
    (got,) = outputs_of(new, {"x": tensor(FRAME if channels == 3 else grey, "nchw")})
    np.testing.assert_allclose(got, outputs_of(model, {"x": tensor(grey / 255, "nchw")})[0], atol=1e-4)


def test_other_inputs_pass_through(run_config):
    model = build(
        "net (float[1] gain, float[1,3,8,8] x) => (float[?,?,?,?] y) { c = Conv(x, w)  y = Mul(c, gain) }",
        w=random(2, 3, 1, 1),
    )
    record = json.loads(
        run_config(model, f'{TRAINED}[camera]\nheight = 12\n[rename]\ngain = "g"', "--json").out
    )
    assert [(port["name"], port["shape"]) for port in record["inputs"]] == [("g", [1]), ("x", [1, 3, 12, 8])]
    refused = run_config(model, '[target]\nboard = "vim3"')
    assert refused.status == 2 and '"gain"' in refused.err


@pytest.mark.parametrize("mode", BY_HAND)
def test_a_square_maps_back_to_where_it_was(mode):
    picture = np.zeros((30, 50, 1), np.uint8)
    picture[10:20, 18:30] = 255
    fit = Fit(mode, crop_fraction=0.9)
    rows, columns = np.nonzero(fit.apply(picture, Size(128, 96))[..., 0] > 127)
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    np.testing.assert_allclose(
        fit.way_back(Size(30, 50), Size(128, 96)).points(box), [[18, 10, 30, 20]], atol=0.5
    )
