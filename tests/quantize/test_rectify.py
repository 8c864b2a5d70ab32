"""`target.silu_to_relu`."""

from collections import Counter

import pytest

from pipeline.quantize.tune import steps
from pipeline.quantize.tune.teacher import Teacher
from pipeline.targets.boards import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import kernel, net, quantized, worst
from tests.support import small_net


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


def relus(result):
    return {
        node.output[0].partition("_group")[0] for node in result.tuned.graph.node if node.op_type == "Relu"
    }


def test_the_least_harmful_silu_goes_first_and_the_refit_makes_up_for_it(monkeypatch):
    model = two_branches()
    result = quantized(model, tune="auto", silu_to_relu=0.1)
    assert relus(result) == {"coarse"} and "SiLUs, which is not exact" in str(result.accuracy.notes)
    assert estimate(result.tuned, A311D.timing).cycles < 0.9 * estimate(model, A311D.timing).cycles
    assert worst(result.accuracy.tuned) < 0.04

    refit = steps.refit
    monkeypatch.setattr(steps, "refit", lambda teacher, *rest: refit(Teacher(teacher.network), *rest))
    unaided = quantized(model, tune="auto", silu_to_relu=0.1)
    assert unaided.accuracy.tuned.errors["y"] > 1.2 * result.accuracy.tuned.errors["y"]


def test_the_inputs_of_a_concat_go_together_or_not_at_all():
    whole = quantized(two_branches(), tune="auto", silu_to_relu=1)
    assert "Sigmoid" not in Counter(node.op_type for node in whole.tuned.graph.node)
    mixed = quantized(two_branches(lambda x, y: f"{y} = Tanh({x})"), tune="auto", silu_to_relu=1)
    assert relus(mixed) == {"coarse"}


@pytest.mark.parametrize("rest", ["", 'tune = false\n[calibration]\nimages = "."'])
def test_it_is_refused_without_tuning(run_config, rest):
    done = run_config(
        small_net(), f'[preprocess]\ncolor = "rgb"\n[target]\nboard = "vim3"\nsilu_to_relu = 0.2\n{rest}'
    )
    assert done.status == 2 and "target.silu_to_relu" in done.err
