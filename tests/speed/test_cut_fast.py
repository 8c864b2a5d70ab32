import numpy as np
import pytest

from pipeline.stages.cut.stage import apply
from pipeline.verify.checks import check_same
from tests.speed.networks import filters
from tests.support import build, noise_for

CONSTANTS = {"none": np.zeros(0, np.float32), "twice": np.float32([1, 1, 2, 2])}


def ends(ending, cut="fast", gain=1):
    text = f"net (float[1,3,8,8] x) => (float y) {{ c = Conv(x, w) {ending} }}"
    model = build(text, w=gain * filters(4, 3, 1, 1), w2=filters(4, 4, 1, 1), **CONSTANTS)
    samples = [noise_for(model)]
    outcome = apply(model, cut, samples)
    check_same(model, outcome.model, outcome.claim, samples)
    return [port.name for port in outcome.model.graph.output]


@pytest.mark.parametrize(
    "ending",
    [
        "y = Sigmoid(c)",
        "y = Transpose<perm=[0,2,3,1]>(c)",
        'big = Resize<mode="linear">(c, none, twice) y = Transpose<perm=[0,2,3,1]>(big)',
        "big = Resize(c, none, twice) labels = ArgMax<axis=1>(big) y = Cast<to=1>(labels)",
    ],
)
def test_slow_last_layers_leave_only_with_fast(ending):
    assert (ends(ending), ends(ending, "auto")) == (["c"], ["y"])


@pytest.mark.parametrize(
    "ending",
    ["g = Sigmoid(c) y = Mul(c, g)", "big = Resize(c, none, twice) y = Conv(big, w2)", "y = Relu(c)"],
)
def test_what_is_not_last_or_not_slow_stays(ending):
    assert ends(ending) == ["y"]


def test_a_sigmoid_stays_whose_logits_8_bits_cannot_hold():
    assert ends("s = Sigmoid(c) y = Transpose<perm=[0,2,3,1]>(s)", gain=100) == ["s"]
