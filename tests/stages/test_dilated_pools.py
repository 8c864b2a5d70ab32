"""A dilated pool with `auto_pad` gets the values that ONNX defines, which onnxruntime does not give it."""

import numpy as np
import onnx
import pytest

from tests.support import build, outputs_of

TARGET = '[target]\nboard = "vim3"\n'
ROW = np.arange(1, 7, dtype=np.float32).reshape(1, 1, 1, 6)


def pool(operator="AveragePool", side="UPPER", stride=2, width=6, then="Identity(p)"):
    settings = f'auto_pad="SAME_{side}", dilations=[1,2], kernel_shape=[1,3], strides=[1,{stride}]'
    text = (
        f"net (float[1,1,1,{width}] x) => (float[?,?,?,?] y) {{ p = {operator}<{settings}>(x)  y = {then} }}"
    )
    return build(text, 22)


@pytest.mark.parametrize(
    ("form", "wanted"),
    [
        ({}, [3, 4, 5]),  # this and the next are the values of ONNX's own tests
        ({"side": "LOWER"}, [2, 3, 4]),
        ({"operator": "MaxPool"}, [4, 6, 6]),
        ({"operator": "MaxPool", "stride": 1, "then": "Sub(p, x)"}, [2, 2, 2, 2, 0, 0]),
    ],
)
def test_the_values_are_those_that_onnx_defines(run_config, tmp_path, form, wanted):
    result = run_config(pool(**form), f'[input]\nlayout = "nchw"\n{TARGET}')
    assert result.status == 0, result.err
    (got,) = outputs_of(onnx.load(tmp_path / "out/model.onnx"), {"x": ROW})
    assert got.ravel() == pytest.approx(wanted)


@pytest.mark.parametrize("width", [6, "w"])
def test_a_strided_one_is_refused_at_another_size(run_config, width):
    result = run_config(pool(width=width), '[input]\nlayout = "nchw"\nheight = 1\nwidth = 9')
    assert result.status == 2 and 'AveragePool "p"' in result.err and "explicit pads" in result.err
