"""Faults that large values or a ranking could hide, planted in the rules of lowering; and sound models that pass."""

import json

import numpy as np
import onnx
import pytest

from pipeline.stages.cut import stage as cut
from pipeline.stages.lower import stage as lower
from tests.support import build, outputs_of, random, write_pictures

TARGET = '[target]\nboard = "vim3"\n'
HEAD = "boxes = Conv(x, large)  s = Conv(x, w)  g = Sigmoid(s)  scores = Mul(g, gain)"


def with_weight(monkeypatch, module, function, name, value):
    """The stage's real result, with one weight changed."""
    real = getattr(module, function)

    def faulty(*arguments):
        result = real(*arguments)
        for model in (part for part in result if isinstance(part, onnx.ModelProto)):
            for weight in (weight for weight in model.graph.initializer if weight.name == name):
                weight.CopyFrom(onnx.numpy_helper.from_array(np.float32(value), name))
        return result

    monkeypatch.setattr(module, function, faulty)


@pytest.mark.parametrize(
    "end",
    [
        "all = Concat<axis=1>(boxes, scores)  y = Slice(all, one, many, one)",
        "all = Concat<axis=1>(boxes, scores)  y = Gather<axis=1>(all, order)",
        "all = Concat<axis=1>(boxes, boxes)  y = ScatterND(all, places, scores)",
    ],
)
def test_lost_scores_are_caught_behind_a_part_or_an_assignment(run_config, monkeypatch, end):
    model = build(
        f"net (float[1,3,8,8] x) => (float[?,?,?,?] y) {{ {HEAD}  {end} }}",
        large=random(4, 3, 1, 1) * 5000,
        w=random(4, 3, 1, 1, seed=1),
        gain=np.float32(0.9),
        one=np.int64([1]),
        many=np.int64([99]),
        order=np.int64([5, 0, 1, 6]),
        places=np.int64([[[0, 4], [0, 5], [0, 6], [0, 7]]]),
    )
    assert run_config(model, TARGET).status == 0
    with_weight(monkeypatch, lower, "lower", "gain", 0)
    result = run_config(model, TARGET)
    assert result.status == 1 and 'the part that "scores" fills' in result.err


@pytest.fixture
def ranking(run_config, tmp_path):
    """Of so many scores, some are so alike that the rounding of the preprocessing changes their order."""
    write_pictures(tmp_path / "pictures", 3)
    model = build(
        """net (float[1,3,64,64] x) => (float[2,15000] y) {
            c = Conv(x, w, b)  f = Flatten(c)  v, i = TopK(f, k)
            places = Cast<to=1>(i)  moved = Mul(places, gain)  y = Concat<axis=0>(v, moved)
        }""",
        w=random(4, 3, 3, 3),
        b=np.ones(4, np.float32),
        k=np.int64([15000]),
        gain=np.float32(0.5),
    )
    sections = '[preprocess]\ncolor = "bgr"\ndivide_by = 255\nmean = 0.4\nstd = 0.3\n[outputs]\ncut = ["f"]\n'
    return lambda: run_config(model, sections + TARGET + "tune = false", "--images", tmp_path / "pictures")


def test_near_ties_pass_and_the_check_says_so(ranking):
    result = ranking()
    assert result.status == 0 and "but for near ties" in result.out


def test_a_fault_in_front_of_a_ranking_is_caught(ranking, monkeypatch):
    with_weight(monkeypatch, lower, "lower", "b", [1.2] * 4)
    assert ranking().status == 1


def test_a_fault_behind_a_ranking_is_caught(ranking, monkeypatch):
    with_weight(monkeypatch, cut, "split", "gain", 0.51)
    result = ranking()
    assert result.status == 1 and "stage cut" in result.err


def test_a_model_that_is_not_defined_below_zero_is_checked_above_it(run_config, monkeypatch):
    model = build(
        "net (float[1,3,8,8] x) => (float[1,4,1,1] y) { a = Pow(x, g)  b = Conv(a, w)  y = GlobalAveragePool(b) }",
        g=np.float32(2.2),
        w=random(4, 3, 1, 1),
    )
    assert run_config(model, TARGET).status == 0
    with_weight(monkeypatch, lower, "lower", "g", 2.3)
    assert run_config(model, TARGET).status == 1


def byte_model(first="f = Cast<to=1>(x)"):
    text = f"net (uint8[1,3,8,12] x) => (float[1,4,8,12] y) {{ {first}  s = Div(f, k)  y = Conv(s, w) }}"
    return build(text, k=np.float32(255), w=random(4, 3, 1, 1))


def test_an_input_of_bytes_becomes_one_of_float_pixels(run_config, tmp_path):
    assert run_config(byte_model(), '[preprocess]\ncolor = "bgr"\n' + TARGET).status == 0
    pixels = np.random.default_rng(0).integers(0, 256, (1, 3, 8, 12), np.uint8)
    (got,) = outputs_of(onnx.load(tmp_path / "out/model.onnx"), {"x": pixels.astype(np.float32)})
    np.testing.assert_allclose(got, outputs_of(byte_model(), {"x": pixels[:, ::-1].copy()})[0], atol=1e-5)
    assert (
        run_config(byte_model(), '[preprocess]\ncolor = "bgr"\n[camera]\nheight = 21\nwidth = 33').status == 0
    )
    assert json.loads(run_config(byte_model(), "", "--json").out)["inputs"][0]["dtype"] == "uint8"


def test_arithmetic_for_an_input_of_bytes_is_refused(run_config):
    result = run_config(byte_model(), '[preprocess]\ncolor = "rgb"\ndivide_by = 255')
    assert result.status == 2 and "takes bytes" in result.err
    result = run_config(byte_model("a = Abs(x)  f = Cast<to=1>(a)"), '[preprocess]\ncolor = "rgb"')
    assert result.status == 2 and 'Abs "a"' in result.err


def test_init_finds_the_height_of_a_line_of_text(prep, tmp_path):
    model = build(
        """net (float[1,3,h,w] x) => (float[1,8,?] y) {
            c = Conv<strides=[48,4]>(x, w)  y = Squeeze<axes=[2]>(c)
        }""",
        w=random(8, 3, 48, 4),
    )
    onnx.save(model, tmp_path / "m.onnx")
    result = json.loads(prep("init", tmp_path / "m.onnx", "-o", tmp_path / "m.toml", "--json").out)
    assert result["guesses"]["input.height"] == 48
