import json

import numpy as np
import onnx
import onnxruntime as ort
import pytest

from pipeline.stages import fused, load
from tests.support import build, noise_for, outputs_of, random

WEIGHTS = {
    "w": random(4, 4, 3, 3) / 4,
    "b": random(4, seed=1),
    "m": random(8, 8, seed=2) / 2,
    "v": random(8, seed=3),
    "qkv": random(8, 24, seed=4) / 2,
    "qkv_bias": random(24, seed=5),
    **{
        name: np.float32(x)
        for name, x in {"zero": 0, "half": 0.5, "one": 1, "two": 2, "root": 2**0.5, "tiny": 1e-5}.items()
    },
}
MAP, ROWS, TOKENS = "1,4,8,8", "2,8", "1,5,8"
CONV, GELU = (
    "c = Conv<pads=[1,1,1,1]>(x, w, b)",
    "d = Div(c, root) e = Erf(d) a = Add(e, one) p = Mul(c, a) y = Mul(p, half)",
)
NORM = """u = ReduceMean<axes=[-1]>(c) d = Sub(c, u) p = Pow(d, two) r = ReduceMean<axes=[-1]>(p)
    a = Add(r, tiny) s = Sqrt(a) n = Div(d, s) g = Mul(n, v) y = Add(g, v)"""


def model_of(shape, body, opset=13):
    used = {name: value for name, value in WEIGHTS.items() if name in body}
    model = build(f"g (float[{shape}] x) => (float y) {{ {body} }}", opset, **used)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    model.opset_import.add(domain="com.microsoft", version=1)
    return model


def optimised(model, folder):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "optimised.onnx")
    ort.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return onnx.load(folder / "optimised.onnx")


def assert_written_out(model):
    loaded, feeds = load.apply(model).model, noise_for(model)
    assert fused.fused_nodes(model) and not fused.fused_nodes(loaded)
    onnx.checker.check_model(loaded, full_check=True)
    np.testing.assert_allclose(outputs_of(loaded, feeds)[0], outputs_of(model, feeds)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        *((MAP, f"{CONV} y = {op}(c)") for op in ("Relu", "Tanh", "Sigmoid", "LeakyRelu<alpha=0.3>")),
        (MAP, f"{CONV} y = HardSigmoid<alpha=0.3, beta=0.4>(c)"),
        (MAP, f"{CONV} y = Clip(c, zero, half)"),
        (MAP, f"{CONV} s = Sigmoid(c) y = Mul(c, s)"),
        *(
            (ROWS, f"c = Gemm<transB=1>(x, m, v) y = {op}(c)")
            for op in ("Relu", "Elu<alpha=0.5>", "Softplus")
        ),
        (TOKENS, "t = Transpose<perm=[0,2,1]>(x) c = MatMul(x, t) y = Mul(c, half)"),
        (TOKENS, f"c = Relu(x) {GELU}"),
        (TOKENS, f"k = MatMul(x, m) c = Add(k, v) {GELU}"),
        (TOKENS, f"c = Relu(x) {NORM}"),
        (TOKENS, f"k = MatMul(x, m) c = Add(k, x) {NORM}"),
    ],
)
def test_what_the_optimiser_fuses_is_written_out(shape, body, tmp_path):
    assert_written_out(optimised(model_of(shape, body), tmp_path))


@pytest.mark.parametrize("opset", [10, 18])
@pytest.mark.parametrize(
    ("shape", "body"),
    [
        (MAP, 'y = com.microsoft.FusedConv<activation="Relu", pads=[1,1,1,1]>(x, w, b, x)'),
        (MAP, 'y = com.microsoft.FusedConv<activation="Clip", activation_params=[0.0, 0.5]>(x, w)'),
        (
            "2,3,4,5",
            "a = com.microsoft.Gelu(x) y = com.microsoft.FusedMatMul<transBatchA=1, transBatchB=1, transB=1>(a, x)",
        ),
        (TOKENS, "y = com.microsoft.FastGelu(x, v)"),
        (TOKENS, "y = com.microsoft.QuickGelu(x)"),
        (TOKENS, "n, i, j, s = com.microsoft.SkipLayerNormalization(x, x, v, v, v) y = Mul(n, s)"),
        (TOKENS, "y = com.microsoft.SkipSimplifiedLayerNormalization(x, x, v, v)"),
        (TOKENS, "y = SimplifiedLayerNormalization<axis=2>(x, v)"),
        (TOKENS, "y = com.microsoft.Attention<num_heads=2>(x, qkv, qkv_bias)"),
    ],
)
def test_the_rarer_forms_in_an_old_and_a_new_opset(shape, body, opset):
    assert_written_out(model_of(shape, body, opset))


def test_a_fused_model_reaches_the_board_and_a_wrong_rule_is_caught(run_config, monkeypatch, tmp_path):
    model = optimised(model_of(MAP, f"{CONV} y = LeakyRelu<alpha=0.3>(c)"), tmp_path)
    ran = run_config(model, '[target]\nboard = "vim3"', "--json")
    assert "1 FusedConv made standard" in json.loads(ran.out)["stages"][0]["notes"][0]
    monkeypatch.setitem(fused._ACTIVATIONS, "LeakyRelu", ())
    ran = run_config(model)
    assert ran.status == 1 and "stage load" in ran.err


def test_a_layout_for_one_processor_is_refused(run_config):
    model = model_of(MAP, "y = com.microsoft.nchwc.ReorderInput(x)")
    ran = run_config(model)
    assert ran.status == 2 and "ReorderInput" in ran.err and "ORT_ENABLE_EXTENDED" in ran.err
