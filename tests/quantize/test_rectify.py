"""`target.silu_to_relu`."""

import numpy as np
import pytest
from scipy.special import expit

from pipeline.errors import CheckFailed
from pipeline.quantize.network import Network
from pipeline.quantize.tune import rectify, steps
from pipeline.quantize.tune.ramps import fit_ramps
from pipeline.quantize.tune.teacher import Teacher
from pipeline.targets.absorb import absorb
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import kernel, net, quantized, worst
from tests.support import random, small_net


def silu(x, y):
    return f"{y}_gate = Sigmoid({x}) {y} = Mul({x}, {y}_gate)"


def two_branches(second=silu):
    """Large values make a SiLU nearly a Relu, and small ones do not."""
    return net(
        f"""g (float[1,3,32,48] x) => (float[1,4,32,48] y, float[1,4,32,48] z) {{
            a = Conv(x, large) {silu("a", "coarse")} y = Conv(coarse, wy)
            b = Conv(x, small) {silu("b", "fine")}
            c = Conv(x, other) {second("c", "beside")}
            joined = Concat<axis=1>(fine, beside) z = Conv(joined, wz)
        }}""",
        large=8 * kernel(16, 3, 1, 1),
        small=kernel(8, 3, 1, 1, seed=1),
        other=kernel(8, 3, 1, 1, seed=2),
        wy=kernel(4, 16, 1, 1, seed=3),
        wz=kernel(4, 16, 1, 1, seed=4),
    )


def ramps(result):
    """Returns the number of ramps for each SiLU that was replaced."""
    network, found = Network(result.tuned), {}
    for relu in (layer for layer in network.layers if layer.op == "Relu"):
        silu = relu.name.removesuffix("_ramps")
        found[silu.partition("_group")[0]] = network.shapes[relu.name][1] // network.shapes[silu][1]
    return found


def test_each_further_ramp_errs_less_and_the_error_is_what_the_fit_says():
    values = random(6, 4000) * np.geomspace(0.3, 6, 6, dtype=np.float32)[:, None]
    errors = []
    for fit in fit_ramps(values).values():
        parts = fit.slopes[..., None] * np.maximum(values[:, None] - fit.knees[..., None], 0)
        misses = parts.sum(axis=1) + fit.offset[:, None] - values * expit(values)
        np.testing.assert_allclose(np.square(misses).mean(axis=1), fit.error, rtol=0.01, atol=1e-6)
        errors.append(fit.error.sum())
    assert errors[0] > 2 * errors[1] > 3 * errors[2]


def test_the_least_harmful_silu_goes_first_and_the_time_is_saved():
    model = two_branches()
    result = quantized(model, tune="auto", silu_to_relu=0.1)
    assert ramps(result).keys() == {"coarse"} and "SiLUs, which is not exact" in str(result.accuracy.notes)
    assert (
        estimate(result.tuned, A311D.timing).milliseconds <= 0.9 * estimate(model, A311D.timing).milliseconds
    )
    assert worst(result.accuracy.tuned) < 0.04


def test_several_ramps_lose_less_than_one_for_the_same_time(monkeypatch):
    several = quantized(two_branches(), tune="auto", silu_to_relu=0.5)
    monkeypatch.setattr(rectify, "COUNTS", (1,))
    single = quantized(two_branches(), tune="auto", silu_to_relu=0.5)
    assert min(ramps(several).values()) >= 1 < ramps(several)["fine"] and ramps(single)["fine"] == 1
    assert worst(several.accuracy.tuned) < 0.5 * worst(single.accuracy.tuned)


def test_the_refit_makes_up_for_a_single_ramp(monkeypatch):
    result, refit = quantized(two_branches(), tune="auto", silu_to_relu=1), steps.refit
    monkeypatch.setattr(steps, "refit", lambda teacher, *rest: refit(Teacher(teacher.network), *rest))
    unaided = quantized(two_branches(), tune="auto", silu_to_relu=1)
    assert unaided.accuracy.tuned.errors["y"] > 1.2 * result.accuracy.tuned.errors["y"]


def test_the_inputs_of_a_concat_get_a_single_ramp_together_or_not_at_all():
    whole = quantized(two_branches(), tune="auto", silu_to_relu=1)
    assert ramps(whole) == {"coarse": 1, "fine": 1, "beside": 1}
    mixed = quantized(two_branches(lambda x, y: f"{y} = Tanh({x})"), tune="auto", silu_to_relu=1)
    assert ramps(mixed) == {"coarse": 1, "fine": 2}


def test_ramps_that_do_not_stand_for_their_silu_fail_the_run(monkeypatch):
    rescaled = rectify.rescaled
    monkeypatch.setattr(rectify, "rescaled", lambda *given: rescaled(*given[:3], -given[3], given[4]))
    with pytest.raises(CheckFailed, match="Relus"):
        quantized(two_branches(), tune="auto", silu_to_relu=0.5)


@pytest.mark.parametrize("rest", ["", 'tune = false\n[calibration]\nimages = "."'])
def test_it_is_refused_without_tuning(run_config, rest):
    done = run_config(
        small_net(), f'[preprocess]\ncolor = "rgb"\n[target]\nboard = "vim3"\nsilu_to_relu = 0.2\n{rest}'
    )
    assert done.status == 2 and "target.silu_to_relu" in done.err


@pytest.mark.parametrize("other", ["right = Conv(x, w)", f"b = Conv(x, w) {silu('b', 'right')}"])
def test_no_sum_of_ramps_is_left_for_the_toolkit_to_merge(other):
    model = net(
        f"""g (float[1,3,32,48] x) => (float[1,4,32,48] y) {{
            a = Conv(x, v) {silu("a", "left")} {other} both = Add(left, right) y = Conv(both, wy)
        }}""",
        v=kernel(8, 3, 1, 1),
        w=kernel(8, 3, 1, 1, seed=1),
        wy=kernel(4, 8, 1, 1, seed=2),
    )
    tuned = quantized(model, tune="auto", silu_to_relu=0.35).tuned
    assert "Relu" in {node.op_type for node in tuned.graph.node} and absorb(tuned) is tuned
