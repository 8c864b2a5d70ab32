import json
from unittest.mock import Mock

import numpy as np
import onnx
import pytest

from pipeline.errors import Refused
from pipeline.graph.ports import shapes
from pipeline.stages import load
from tests.support import build, outputs_of, random, small_net


def test_ir_3_loses_its_weight_inputs(run_config, tmp_path):
    model = small_net(opset=8)
    model.ir_version = 3
    model.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [4, 3, 3, 3]))
    assert run_config(model, '[preprocess]\ncolor = "bgr"').status == 0
    loaded = onnx.load(tmp_path / "out/model.onnx")
    assert [info.name for info in loaded.graph.input] == ["x"]
    onnx.checker.check_model(loaded, full_check=True)


def test_float16_becomes_float32_and_the_claim_says_so(run_config, tmp_path):
    weights = random(4, 3, 3, 3).astype(np.float16)
    model = build(
        """net (float16[1,3,8,12] x) => (float16[1,4,6,10] y) {
            c = Conv(x, w)  f = Cast<to=1>(c)  s = Sigmoid(f)  y = Cast<to=10>(s)
        }""",
        w=weights,
    )
    check = json.loads(run_config(model, "", "--json").out)["stages"][0]["checks"][0]
    assert "float16" in check["says"] and check["difference"] > 0
    x = random(1, 3, 8, 12)
    (got,) = outputs_of(onnx.load(tmp_path / "out/model.onnx"), {"x": x})
    assert got.dtype == np.float32
    np.testing.assert_allclose(got, outputs_of(model, {"x": x.astype(np.float16)})[0], atol=5e-3)


@pytest.mark.parametrize("batch", ["name", "nothing", -1])
def test_a_free_batch_becomes_one(run_config, batch):
    model = small_net(batch="N")
    dim = model.graph.input[0].type.tensor_type.shape.dim[0]
    if batch != "name":
        dim.Clear()
    if batch == -1:
        dim.dim_value = -1
    record = json.loads(run_config(model, "", "--json").out)
    assert record["inputs"][0]["shape"] == [1, 3, 8, 12]
    assert record["outputs"][0]["sizes_of_dim"] == [12, 8, 4, 1]


def test_stale_shapes_go(run_config, tmp_path):
    model = small_net()
    for info in (*model.graph.value_info, *model.graph.output):
        info.type.tensor_type.shape.dim[2].dim_value = 99
    assert run_config(model).status == 0
    assert shapes(onnx.load(tmp_path / "out/stages/01-load.onnx"))["c"] == (1, 4, 8, 12)


def test_nodes_are_sorted_and_get_names_of_their_own():
    model = small_net()
    model.graph.node.reverse()
    for node, name in zip(model.graph.node, ["twin", "twin", ""], strict=True):
        node.name = name
    assert [node.name for node in load.apply(model).model.graph.node] == ["p", "c", "twin"]


def test_a_quantized_model_is_refused(run_config):
    model = build(
        "net (float[1,3,4,4] x) => (float[1,3,4,4] y) { q = QuantizeLinear(x, s)  y = DequantizeLinear(q, s) }",
        s=np.float32(0.1),
    )
    result = run_config(model)
    assert result.status == 2 and 'already quantized (QuantizeLinear "q")' in result.err


def test_a_model_that_does_not_run_is_refused_with_its_node(run_config, tmp_path):
    model = build("net (float[1,3,4,4] x) => (float[1,7] y) { y = Reshape(x, s) }", s=np.array([1, 7]))
    result = run_config(model)
    assert result.status == 2 and "does not run" in result.err and "Reshape" in result.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("fault", [AttributeError, TypeError, IndexError, KeyError, ValueError])
def test_a_fault_in_prep_is_not_blamed_on_the_model(monkeypatch, fault):
    monkeypatch.setattr(load, "_name_nodes", Mock(side_effect=fault))
    with pytest.raises(fault):
        load.apply(small_net())


def test_a_damaged_model_is_refused():
    model = build("net (float[1,3,4,4] x) => (float[1,3,4,4] y) { a = Add(x, y)  y = Relu(a) }")
    with pytest.raises(Refused, match="the model is damaged"):
        load.apply(model)
