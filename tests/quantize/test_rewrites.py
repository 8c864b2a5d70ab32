import math
from dataclasses import replace

import numpy as np
import pytest

from pipeline.errors import CheckFailed
from pipeline.graph.ports import shapes
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.sensitivity import channel_stats
from pipeline.quantize.tune import steps as tuning
from pipeline.quantize.tune.equalise import equalise
from pipeline.quantize.tune.split import split
from pipeline.targets.absorb import absorb, with_factors_merged, with_own_parameters
from pipeline.targets.chips import A311D
from tests.quantize.nets import everything, integers, kernel, net, pictures, quantized, uneven, worst
from tests.support import outputs_of, random


def measured(model, pixels=False):
    network, seen = Network(with_own_parameters(absorb(model))), pictures(model, 4, pixels=pixels)
    min_max = observe(network, seen, pixel_input=pixels)
    return network, min_max, channel_stats(network, toolkit_ranges(network, min_max, "uint8"), seen, None)


def assert_same(old, new, pixels=False):
    feed = {"x": pictures(old, 1, seed=3, pixels=pixels)[0]}
    for got, wanted in zip(outputs_of(new, feed), outputs_of(old, feed), strict=True):
        np.testing.assert_allclose(got, wanted, atol=1e-4 * np.abs(wanted).max())


def ops(model):
    return [node.op_type for node in model.graph.node]


def multiply_adds(model):
    known = shapes(model)
    convs = [node for node in model.graph.node if node.op_type == "Conv"]
    return sum(math.prod(known[node.output[0]]) * math.prod(known[node.input[1]][1:]) for node in convs)


@pytest.mark.parametrize(
    ("body", "factors", "left"),
    [
        ("a = Conv(x, w) y = BatchNormalization(a, b, b, b, v)", False, ["Conv"]),
        ("a = ConvTranspose(x, w, b) y = BatchNormalization(a, b, b, b, v)", False, ["ConvTranspose"]),
        ("a = BatchNormalization(x, b, b, b, v) y = Conv(a, w)", False, ["Conv"]),
        ("a = BatchNormalization(x, b, b, b, v) y = Conv<pads=[1,1,1,1]>(a, w)", False, None),
        ("a = Conv(x, w) n = BatchNormalization(a, b, b, b, v) y = Add(a, n)", False, None),
        ("a = Conv(x, w) y = Add(k, a)", False, ["Conv"]),
        ("a = Conv(x, w, b) y = Add(a, k)", False, None),
        ("a = Conv<pads=[1,0,1,0]>(x, w) y = Add(a, b)", True, None),  # along the width, not the channels
        ("a = Conv(x, w) y = Mul(a, k)", False, None),
        ("a = Conv(x, w, b) m = Div(a, k) y = Add(m, k)", True, ["Conv"]),
        ("a = Conv(x, w) y = Div(k, a)", True, None),
        ("a = Mul(x, k) y = Conv<pads=[1,1,1,1]>(a, w)", True, ["Conv"]),
        ("a = Add(x, three) c = Clip(a, zero, six) m = Mul(x, c) d = Div(m, six) y = Conv(d, w)", True, None),
        ("a = Pad(x, p) y = Conv<pads=[0,1,0,0]>(a, w)", False, ["Conv"]),
        ("a = Pad(x, p, six) y = Conv(a, w)", False, None),
        ("r = Relu(x) a = Conv(r, w) c = Conv(x, w, b) y = Add(a, c)", False, ["Relu", "Concat", "Conv"]),
        ("a = Conv<pads=[2,0,0,0]>(x, w) c = Conv<pads=[1,0,1,0]>(x, w) y = Add(a, c)", False, None),
    ],
)
def test_merges_are_exact_and_fire_only_where_they_may(body, factors, left):
    constants = {
        "w": kernel(4, 4, 3, 3),
        "b": random(4),
        "v": np.float32([1, 2, 3, 4]),
        "k": random(1, 4, 1, 1, seed=1),
        "p": integers(0, 0, 1, 2, 0, 0, 0, 1),
    }
    model = net(f"g (float[1,4,6,6] x) => (float[?] y) {{ {body} }}", **constants)
    merged = with_factors_merged(model) if factors else absorb(model)
    assert sorted(ops(merged)) == sorted(left or ops(model))
    assert_same(model, merged)


@pytest.mark.parametrize("activation", ["relu", "leaky", "relu6"])
def test_equalising_is_exact_and_evens_out_the_channels(activation):
    model = uneven(activation)
    network, min_max, found = measured(model)
    assert equalise(network, min_max, found, "uint8") == (3, {})
    network.save_constants()
    assert_same(model, network.model)
    highs = observe(network, pictures(model, 4), pixel_input=False)["b"][1]
    assert highs.max() < 10 * highs.min()
    np.testing.assert_allclose(min_max["b"][1], highs, rtol=1e-4)


def test_no_factor_passes_a_gated_activation_unless_its_harm_is_known():
    network, min_max, found = measured(uneven("silu"))
    assert equalise(network, min_max, replace(found, bend={}), "uint8") == (0, {})
    assert equalise(network, min_max, found, "uint8")[1]


def test_a_wrong_factor_across_a_gated_activation_is_caught(monkeypatch):
    right = tuning.rescaled
    monkeypatch.setattr(tuning, "split", lambda network, min_max, *_: (network.model, min_max, []))
    assert "gated activations" in str(quantized(uneven("silu"), tune=True, has_int16=False).accuracy.notes)
    monkeypatch.setattr(tuning, "rescaled", lambda *given: right(*given[:-1], 1.1 * given[-1]))
    with pytest.raises(CheckFailed, match="gated activations"):
        quantized(uneven("silu"), tune=True, has_int16=False)


def test_a_channel_that_reaches_the_ceiling_of_a_relu6_keeps_its_scale():
    gains = np.float32([20, 0.01, 0.1, 0.1])[:, None, None, None]
    model = net(
        "g (float[1,3,8,12] x) => (float[?] y) { a = Conv(x, w) b = Clip(a, zero, six) y = Conv(b, v) }",
        w=kernel(4, 3, 1, 1) * gains,
        v=kernel(4, 4, 1, 1) / np.minimum(gains, 1).reshape(1, 4, 1, 1),
    )
    network, min_max, found = measured(model)
    assert equalise(network, min_max, found, "uint8") == (2, {})
    network.save_constants()
    assert_same(model, network.model)


def test_equalising_follows_shuffles_sums_and_gates():
    model = everything()
    network, min_max, found = measured(model, pixels=True)
    before = network.weight(network.producer["normed"])
    assert equalise(network, min_max, replace(found, bend={}), "uint8")[0]
    network.save_constants()
    assert not np.allclose(network.weight(network.producer["normed"]), before, rtol=0.1)
    assert_same(model, network.model, pixels=True)


@pytest.mark.parametrize("activation", ["silu", "hardswish"])
def test_splitting_is_exact_and_adds_no_multiply_adds(activation):
    model = uneven(activation)
    parted, min_max, notes = split(*measured(model), "uint8", A311D.timing)
    assert notes[0].startswith('"a" into')
    assert ops(parted).count("Concat") == 1
    assert "Gather" not in ops(parted)
    assert multiply_adds(parted) == multiply_adds(model)
    assert_same(model, parted)
    for name, wanted in observe(Network(parted), pictures(model, 4), pixel_input=False).items():
        np.testing.assert_allclose(min_max[name], wanted, rtol=1e-3, atol=1e-5)


def test_a_reader_that_needs_the_old_order_gets_it():
    model = uneven("silu")
    model.graph.output.append(next(info for info in model.graph.value_info if info.name == "d"))
    parted, *_ = split(*measured(model), "uint8", A311D.timing)
    assert "Gather" in ops(parted)
    assert_same(model, parted)


@pytest.mark.parametrize(("gate", "gathers"), [("Sigmoid(e)", False), ("Softmax(e)", True)])
def test_the_new_order_passes_through_squeeze_and_excitation(gate, gathers):
    gains = np.random.default_rng(0).permutation(np.geomspace(0.01, 4, 12)).astype(np.float32)
    model = net(
        f"""g (float[1,3,16,24] x) => (float[?] y) {{
            a = Conv(x, wa)  s = Sigmoid(a)  b = Mul(a, s)  c = Conv<group=12>(b, wc)
            pooled = GlobalAveragePool(c)  narrow = Conv(pooled, wn)  r = Relu(narrow)  e = Conv(r, we, be)
            gate = {gate}  d = Mul(c, gate)  y = Conv(d, wy)
        }}""",
        wa=kernel(12, 3, 3, 3) * gains[:, None, None, None],
        wc=kernel(12, 1, 3, 3, seed=1) / gains[:, None, None, None],
        wn=kernel(4, 12, 1, 1, seed=2),
        we=kernel(12, 4, 1, 1, seed=3),
        be=random(12),
        wy=kernel(6, 12, 1, 1, seed=4),
    )
    parted, min_max, notes = split(*measured(model), "uint8", A311D.timing)
    assert notes[0].startswith('"a" into') and ("Gather" in ops(parted)) == gathers
    assert_same(model, parted)
    for name, wanted in observe(Network(parted), pictures(model, 4), pixel_input=False).items():
        np.testing.assert_allclose(min_max[name], wanted, rtol=1e-3, atol=1e-5)


def test_a_model_with_little_error_gets_no_more_layers():
    network, min_max, found = measured(uneven("silu", spread=1))
    assert split(network, min_max, found, "int16", A311D.timing)[0] is network.model


@pytest.mark.parametrize(
    ("step", "activation"), [("equalise", "relu"), ("split", "silu"), ("with_factors_merged", "relu")]
)
def test_a_wrong_rewrite_is_caught(monkeypatch, step, activation):
    right = getattr(tuning, step)

    def wrong(subject, *others, **options):
        if step == "with_factors_merged":
            return uneven("leaky")
        subject.constants[subject.producer["y"].operands[1]] = kernel(6, 12, 1, 1, seed=9)
        return right(subject, *others, **options)

    monkeypatch.setattr(tuning, step, wrong)
    with pytest.raises(CheckFailed, match=r'tuning .*"y"'):
        quantized(uneven(activation), tune=True)


def test_a_loud_channel_is_equalised_through_a_pool_that_picks_channels_and_a_scalar_div():
    body = """c = Conv(x, w) r = Relu(c) t = Transpose<perm=[0,2,3,1]>(r)
        p = MaxPool<kernel_shape=[1,1], strides=[1,2]>(t) b = Transpose<perm=[0,3,1,2]>(p)
        d = Div(r, six) j = Concat<axis=1>(b, d) y = Conv(j, v)"""
    loudness = np.float32([1, 100, 1, 1])
    model = net(
        f"g (float[1,4,6,6] x) => (float[?] y) {{ {body} }}",
        w=kernel(4, 4, 3, 3) * loudness[:, None, None, None],
        v=kernel(3, 6, 1, 1) / np.float32([1, 1, *loudness])[:, None, None],
    )
    network, min_max, stats = measured(model)
    equalise(network, min_max, stats, "uint8")
    network.save_constants()
    assert min_max["r"][1].max() < 20 * min_max["r"][1].min()
    assert_same(model, network.model)


def test_groups_that_a_residual_also_reads_keep_a_range_each(monkeypatch):
    gains = np.where(np.arange(12) < 3, 0.02, 4).astype(np.float32)
    model = net(
        """g (float[1,3,16,24] x) => (float[1,12,16,24] y) {
            a = Conv(x, wa)  b = LeakyRelu<alpha=0.1>(a)  c = Conv<group=12, pads=[1,1,1,1]>(b, wc)
            d = Conv(c, wd)  y = Add(d, b)
        }""",
        wa=kernel(12, 3, 1, 1) * gains[:, None, None, None],
        wc=kernel(12, 1, 3, 3, seed=1) / np.minimum(gains, 1)[:, None, None, None],
        wd=kernel(12, 12, 1, 1, seed=2),
    )
    copied = quantized(model, tune=True, has_int16=False)
    assert "Gather" not in {node.op_type for node in copied.tuned.graph.node}
    assert absorb(copied.tuned) is copied.tuned
    monkeypatch.setattr("pipeline.quantize.tune.split.WORTH_A_COPY", np.inf)
    assert worst(copied.accuracy.tuned) < 0.6 * worst(
        quantized(model, tune=True, has_int16=False).accuracy.delivered
    )
