import numpy as np
import onnx
import pytest

from tests.support import build, outputs_of, random, small_net


def test_two_outputs_swap_names_though_one_feeds_a_node(run_config, tmp_path):
    model = build("net (float[4] x) => (float[4] a, float[4] b) { a = Neg(x)  b = Exp(a) }")
    assert run_config(model, 'name = "mine"\n[rename]\na = "b"\nb = "a"\nx = "in"').status == 0
    new = onnx.load(tmp_path / "out/model.onnx")
    assert new.graph.name == "mine" and [output.name for output in new.graph.output] == ["b", "a"]
    np.testing.assert_array_equal(outputs_of(new, {"in": random(4)})[0], -random(4))


def test_a_name_is_changed_inside_an_if(run_config, tmp_path):
    model = build(
        """net (float[4] x, bool flag) => (float[4] y) {
            y = If(flag) <then_branch = a () => (float[4] r) { r = Neg(x) },
                          else_branch = b () => (float[4] s) { s = Abs(x) }>
        }"""
    )
    assert run_config(model, '[rename]\nx = "images"').status == 0
    new = onnx.load(tmp_path / "out/model.onnx")
    (got,) = outputs_of(new, {"images": random(4), "flag": np.array(False)})
    np.testing.assert_array_equal(got, abs(random(4)))
    assert "would both be called" in run_config(model, '[rename]\nx = "s"').err


def test_the_tail_follows(run_config, tmp_path):
    assert run_config(small_net(), '[outputs]\ncut = ["c"]\n[rename]\nc = "head"\ny = "result"').status == 0
    tail = onnx.load(tmp_path / "out/tail.onnx").graph
    assert (tail.input[0].name, tail.output[0].name) == ("head", "result")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ('x = "y"', "would both be called"),
        ('x = "z"\ny = "z"', "would both be"),
        ('xx = "z"', 'nearest is "x"'),
    ],
)
def test_a_bad_name_is_refused(run_config, names, message):
    result = run_config(small_net(), f"[rename]\n{names}")
    assert result.status == 2 and message in result.err


@pytest.mark.parametrize(("name", "warns"), [("/c", True), ("result", False)])
def test_a_name_that_the_importer_confuses_gets_a_warning(run_config, name, warns):
    result = run_config(small_net(), f'[rename]\ny = "{name}"\n[target]\nboard = "vim3"')
    assert result.status == 0 and ("cannot tell the names" in result.out) == warns
