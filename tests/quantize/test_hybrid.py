"""`target.int16_layers`."""

import json

import numpy as np
import pytest

from pipeline.output.manifest import Score, read_manifest
from pipeline.quantize import hybrid, ways_out
from pipeline.quantize.network import Network
from pipeline.targets.chips import A311D
from pipeline.targets.encoding import Encoding
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.speed import Speed
from tests.quantize.nets import kernel, net, pictures, quantized, uneven, worst
from tests.support import outputs_of, write_pictures

CONFIG = (
    '[preprocess]\ncolor = "rgb"\ndivide_by = 64\nmean = 2\n[calibration]\nimages = "pictures"\n[target]\n'
)
VIM3 = CONFIG + 'board = "vim3"\n'


def detour(highest=400):
    """The result passes through a tensor whose range is far too wide, which no tuning mends."""
    model = net(
        """g (float[1,3,16,24] x) => (float[1,4,16,24] y) {
            first = Conv(x, w) a = Relu(first) high = Add(a, grid) low = Sub(high, grid)
            b = Conv(low, v) c = Relu(b) y = Conv(c, u)
        }""",
        w=kernel(8, 3, 1, 1),
        grid=np.linspace(0, highest, 24, dtype=np.float32),
        v=kernel(8, 8, 1, 1, seed=1),
        u=kernel(4, 8, 1, 1, seed=2),
    )
    for node in model.graph.node:
        node.name = f"node {node.name}"
    return model


@pytest.fixture
def run(run_config, tmp_path):
    write_pictures(tmp_path / "pictures", 8)
    return lambda keys, *arguments, config=VIM3: run_config(detour(), config + keys, *arguments)


@pytest.mark.parametrize("tune", [True, False])
def test_auto_finds_few_layers_that_restore_the_accuracy(tune):
    plain, auto = (quantized(detour(), tune=tune, int16_layers=key).accuracy for key in ((), "auto"))
    assert worst(plain.delivered) > 0.15 and worst(auto.delivered) < 0.05
    assert auto.is_hybrid and not plain.is_hybrid and not auto.advice
    assert {"high", "low"} <= set(auto.int16_layers) and "y" not in auto.int16_layers


def test_auto_adds_nothing_where_nothing_is_lost_or_nothing_helps(monkeypatch):
    fine = quantized(uneven("relu", spread=1), tune=True, int16_layers="auto")
    assert not fine.accuracy.is_hybrid and "no layer needs int16" in fine.accuracy.notes
    monkeypatch.setattr(hybrid, "HYBRID_ERROR", 0)
    lost = quantized(detour(), tune=False, int16_layers="auto")
    assert not lost.accuracy.is_hybrid and "every layer stays in 8 bits" in lost.warnings[-1]


def test_the_weights_are_fitted_for_the_layers_in_int16():
    model = uneven("silu")
    narrow, wide = (quantized(model, tune=True, int16_layers=key) for key in ((), list("abcd")))
    network, layer = wide.delivered.network, wide.delivered.network.weighted[0]
    weight, extent = network.weight(layer), wide.ranges.weights[layer.name]
    assert np.array_equal(Encoding.for_range(*extent, "int16").rounded(weight), weight)
    assert not np.allclose(Encoding.for_range(*extent, "uint8").rounded(weight), weight, rtol=1e-3)
    assert np.ptp(wide.ranges.tensors[layer.name]) > np.ptp(
        narrow.ranges.tensors[layer.name]
    )  # It is not clipped.
    assert worst(wide.accuracy.tuned) < worst(narrow.accuracy.tuned)
    # A layer that tuning split stands for all its parts, and the list that results names the same layers.
    assert any(name.startswith("a_group") for name in wide.accuracy.int16_layers)
    assert quantized(model, tune=True, int16_layers=wide.accuracy.int16_layers).sim == wide.sim


def test_nodes_and_inner_tensors_name_their_layer_and_a_relu_goes_with_its_conv():
    assert hybrid.named_layers(detour(), Network(detour()), ["node b"]) == ("b", "c")
    assert hybrid.named_layers(uneven("silu"), Network(uneven("silu")), ["a_gate"]) == ("b",)


def test_an_output_keeps_its_8_bits():
    result = quantized(detour(), tune=False, int16_layers=["y"])
    (values,) = outputs_of(result.sim, {"x": pictures(detour(), 1)[0]})
    np.testing.assert_allclose(result.delivered.encodings["y"].rounded(values), values, atol=1e-6)


def test_the_time_the_routes_and_eval_follow_the_key(run, prep, tmp_path):
    assert run("").status == 0
    plain = read_manifest(out := tmp_path / "out")
    done = run('int16_layers = ["high", "low"]')
    manifest = read_manifest(out)
    assert done.status == 0 and "uint8 with 2 layers in int16" in done.out and "HYBRID" not in done.out
    assert list(manifest.routes) == ["pegasus"] and not (out / "model.tflite").exists()
    assert "cannot carry target.int16_layers" in manifest.route_obstacles["tflite"]
    (price,) = [price for price in manifest.speed.prices if price.what == "2 layers in int16"]
    assert price.cycles > 0 and manifest.speed.cycles > plain.speed.cycles
    assert estimate(detour(), A311D.timing, ["high"]).cycles > estimate(detour(), A311D.timing).cycles
    assert [port.encoding.dtype for port in (*manifest.inputs, *manifest.outputs)] == ["uint8"] * 2
    scored = json.loads(prep("eval", out, tmp_path / "pictures", "--json").out)
    assert scored["scores"]["quantized"]["errors"]["y"] < 0.05 < worst(plain.score)


@pytest.mark.parametrize(
    ("keys", "config", "finding"),
    [
        ('int16_layers = ["hihg"]', VIM3, 'the nearest is "high"'),
        ('int16_layers = ["x"]', VIM3, 'no layer "x"'),
        ('int16_layers = "all"', VIM3, 'give "auto" or a list'),
        ('int16_layers = "auto"\nroutes = ["pegasus", "tflite"]', VIM3, "tflite cannot work"),
        ('int16_layers = "auto"\nquantization = "int16"', VIM3, "remove one of the two"),
        ('int16_layers = "auto"', CONFIG + 'board = "vim3l"\n', "has no int16"),
        ('int16_layers = "auto"', '[target]\nboard = "vim3"\n', "add [calibration]"),
    ],
    ids=range(7),
)
def test_what_cannot_work_is_refused(run, tmp_path, keys, config, finding):
    done = run(keys, config=config)
    assert done.status == 2 and "target.int16_layers" in done.err and finding in done.err
    assert not (tmp_path / "out").exists()


def test_where_only_refitted_layers_help_the_advice_is_what_auto_then_gives(monkeypatch):
    search = ways_out.Search.hybrid
    monkeypatch.setattr(ways_out.Search, "hybrid", lambda self, refit: refit and search(self, refit))
    slow = ways_out.Trial(Score(None, {"y": 0}), Speed("estimate", 1, 9, None, {}, ()), "int16")
    monkeypatch.setattr(ways_out.Search, "_throughout", lambda *_: slow)
    advised, auto = (quantized(detour(), tune=True, int16_layers=key).accuracy for key in ((), "auto"))
    assert advised.int16_if_refitted == auto.int16_layers and not advised.int16_layers
    assert '"auto"' in advised.advice[0] and f"an error of {worst(auto.tuned):.1%}" in advised.advice[0]


def test_the_summary_gives_the_price_of_int16_layers_that_would_help(run_config, tmp_path):
    write_pictures(tmp_path / "pictures", 8)
    advised, taken = (
        run_config(detour(10), f"{VIM3}tune = false\n{key}") for key in ("", 'int16_layers = "auto"')
    )
    assert "Advice" in advised.out and "ms instead of" in " ".join(advised.out.split())
    assert "Advice" not in taken.out
