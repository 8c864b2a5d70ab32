import re

import numpy as np
import pytest

from pipeline.quantize import hybrid
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import kernel, net, quantized, uneven, worst
from tests.support import random


def eight_convs(bad):
    """One Conv's channels lie 1000 times apart, and the next makes up for it."""
    gains = np.float32([1000, 1, 1, 1, 1, 1, 1, 1])
    weights = {f"w{at}": kernel(8, 8, 3, 3, seed=at) * np.float32(1.4) for at in range(1, 9)}
    weights[f"w{bad}"] *= gains[:, None, None, None]
    weights[f"w{bad + 1}"] /= gains[:, None, None]
    body = " ".join(
        f"c{at} = Conv<pads=[1,1,1,1]>(r{at - 1}, w{at}) r{at} = Relu(c{at})" for at in range(1, 9)
    )
    return net(f"g (float[1,8,8,12] r0) => (float[1,8,8,12] r8) {{ {body} }}", **weights)


def times_in(advice):
    return [float(time) for time in re.search(r"([\d.]+) ms instead of ([\d.]+)\.(?: |$)", advice).groups()]


def times_of(model, int16):
    return pytest.approx(
        [estimate(model, A311D.timing, wide).milliseconds for wide in (int16, False)], rel=0.05
    )


@pytest.mark.parametrize("bad", [2, 5])
def test_the_layer_that_makes_the_error_is_blamed_and_not_those_that_inherit_it(bad):
    blame = quantized(eight_convs(bad), tune=False, has_int16=False).accuracy.blame
    assert (blame[0].tensor, blame[0].op) == (f"c{bad}", "Conv")
    assert blame[0].share > 0.8
    assert sum(item.share for item in blame) == pytest.approx(1)


def test_the_advice_names_few_layers_for_int16_and_they_are_enough():
    accuracy = quantized(uneven("silu"), tune=False).accuracy
    assert worst(accuracy.plain) > 0.2
    assert {"a", "b", "c"} <= set(accuracy.int16_layers) <= {"a", "b", "c", "d"}
    assert "HYBRID=1" in accuracy.advice[0] and "target.tune" in accuracy.advice[1]
    assert times_in(accuracy.advice[0]) == times_of(uneven("silu"), accuracy.int16_layers)


def test_a_chip_without_int16_is_not_advised_to_use_it():
    accuracy = quantized(uneven("silu"), tune=False, has_int16=False).accuracy
    assert not accuracy.int16_layers
    assert "int16" not in " ".join(accuracy.advice)


def test_where_no_set_of_layers_is_enough_int16_throughout_is_tried(monkeypatch):
    monkeypatch.setattr(hybrid, "HYBRID_ERROR", 0)
    accuracy = quantized(uneven("silu"), tune=False).accuracy
    followed = quantized(uneven("silu"), tune=False, quantization="int16").accuracy.plain
    assert not accuracy.int16_layers and accuracy.advice[0].startswith('Set target.quantization = "int16"')
    assert f"an error of {worst(followed):.1%}, down from {worst(accuracy.plain):.1%}" in accuracy.advice[0]
    assert times_in(accuracy.advice[0]) == times_of(uneven("silu"), True)


def detour(far, more_outputs="", more_nodes=""):
    """The result passes through a tensor whose range is `far` times too wide."""
    return net(
        f"""g (float[1,3,8,12] x) => (float[1,4,8,12] y {more_outputs}) {{
            a = Conv(x, w)  high = Add(a, grid)  y = Sub(high, grid)  {more_nodes}
        }}""",
        w=kernel(4, 3, 1, 1),
        grid=far * random(1, 1, 8, 12),
    )


def test_a_model_whose_shapes_depend_on_values_gets_a_way_out_too():
    model = detour(100, ", int64[?,?] places", "places = NonZero(x)")
    first, second = quantized(model, tune="auto").accuracy.advice
    assert '"int16"' in first and "with nothing lost" in first and "depend on values" in second


def test_where_nothing_helps_the_advice_says_what_was_tried():
    accuracy = quantized(detour(30_000), tune=False).accuracy
    followed = quantized(detour(30_000), tune=False, quantization="int16").accuracy.plain
    assert followed.lost and not accuracy.int16_layers
    assert f"int16 throughout gives an error of {worst(followed):.1%}" in accuracy.advice[-1]


def test_a_tuned_model_has_a_blame_of_its_own():
    plain, tuned = (quantized(eight_convs(2), tune=tune, has_int16=False).accuracy for tune in (False, True))
    assert plain.blame_tuned == () and tuned.blame == plain.blame
    assert sum(item.share for item in tuned.blame_tuned) == pytest.approx(1)
    left = sum(item.share for item in tuned.blame_tuned if item.tensor.startswith("c2"))  # which was split
    assert plain.blame[0].tensor == "c2" and 0 < left < plain.blame[0].share / 2


def test_an_error_behind_the_last_weights_calls_for_a_cut():
    model = net(
        "g (float[1,3,8,12] x) => (float[1,4,8,12] y) { a = Conv(x, w) far = Add(a, grid) y = Sub(far, grid) }",
        w=kernel(4, 3, 1, 1),
        grid=100 * random(1, 1, 8, 12),
    )
    assert "outputs.cut" in quantized(model, tune=False, has_int16=False).accuracy.advice[0]


def test_a_bias_beyond_32_bits_is_blamed_on_its_conv_and_tuning_makes_room_for_it():
    model = net(
        "g (float[1,3,8,12] x) => (float[1,2,8,12] y) { a = Conv(x, w) b = Conv(a, tiny, bias) y = Add(a, b) }",
        w=kernel(2, 3, 1, 1) / 4,
        tiny=kernel(2, 2, 1, 1) * np.float32(1e-9),
        bias=np.float32([1.5, -1.25]),
    )
    untuned = quantized(model, tune=False, has_int16=False).accuracy
    assert worst(untuned.plain) > 0.5
    assert (untuned.blame[0].tensor, untuned.blame[0].op) == ("b", "Conv")
    assert "outputs.cut" not in " ".join(untuned.advice)
    assert worst(quantized(model, tune=True).accuracy.tuned) < 0.02


def test_a_model_that_keeps_its_accuracy_gets_no_advice():
    model = net("g (float[1,3,8,12] x) => (float[1,4,8,12] y) { y = Conv(x, w) }", w=kernel(4, 3, 1, 1))
    accuracy = quantized(model, tune=False).accuracy
    assert (accuracy.advice, accuracy.int16_layers) == ((), ())
