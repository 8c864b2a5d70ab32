"""Layer norms, GELUs and dense layers: each is one layer, and tuning rotates the channels around a norm."""

from collections import Counter

import numpy as np
import pytest

from pipeline.errors import CheckFailed
from pipeline.graph.runtime import Session
from pipeline.quantize.gradients.backward import Backward, guessed_gradients
from pipeline.quantize.network import Network
from pipeline.quantize.tune import rotate, steps
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import pictures, quantized, worst
from tests.quantize.norms import convnext, transformer
from tests.support import random


def test_the_simulation_and_the_estimate_take_a_fused_layer_as_one():
    result = quantized(transformer(), tune=False, has_int16=False)
    network, pieces = result.delivered.network, {"Erf", "Pow", "Sqrt", "ReduceMean", "Div"}
    counts = Counter(layer.op for layer in network.layers)
    assert (counts["LayerNormalization"], counts["Gelu"], counts["Add"]) == (3, 1, 3)
    assert not {"qm", "hm"} & result.delivered.variant.ranges.tensors.keys()
    assert pieces.isdisjoint(item.op for item in result.accuracy.blame)
    assert pieces.isdisjoint(layer.op for layer in estimate(transformer(), A311D.timing).layers)


def test_the_gradient_passes_them():
    network, (x,) = Network(model := transformer()), pictures(transformer(), 1)
    session = Session(model, [node.output[0] for node in model.graph.node])
    probe, nudge = random(1, 24, 32), random(*x.shape, seed=1) * np.float32(1e-2)
    gradient = dict(Backward(network)(network.constants | {"x": x} | session({"x": x}), {"y": probe}))["x"]
    up, down = (session({"x": x + step})["y"] for step in (nudge, -nudge))
    assert np.vdot(gradient, nudge) == pytest.approx(np.vdot(probe, up - down) / 2, rel=0.02)
    assert guessed_gradients(network) == []


@pytest.mark.parametrize("count", [8, 40, 120, 192])
def test_the_rotation_keeps_the_ones_and_spreads_any_one_channel(count):
    matrix = rotate.rotation(count)
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(count), atol=1e-12)
    np.testing.assert_allclose(matrix.sum(axis=1), 1)
    assert np.median(np.abs(matrix).max(axis=0)) < 2.2 / np.sqrt(count)


@pytest.mark.parametrize(
    ("network", "note"), [(transformer, "3 layer norms;"), (convnext, "1 layer norms, which adds 1")]
)
def test_rotating_takes_back_some_of_what_an_outlier_costs(network, note, monkeypatch):
    rotated = quantized(network(), tune=True, has_int16=False).accuracy
    assert f"rotated the channels around {note}" in str(rotated.notes)
    monkeypatch.setattr(steps, "rotate", lambda network, _: rotate.Rotated(network.model, 0, 0))
    assert worst(rotated.tuned) < 0.8 * worst(
        quantized(network(), tune=True, has_int16=False).accuracy.delivered
    )


@pytest.mark.parametrize(
    "more",
    [
        "z = Relu(s1)",  # The stream has another reader than a norm.
        "z = Add(n1, a)",  # So has a norm's result, as where the norm follows each block.
        "z = Identity(s2)",
    ],
)
def test_a_stream_that_cannot_be_rotated_is_left_alone(more):
    accuracy = quantized(transformer(more, ", float[1,25,32] z"), tune=True, has_int16=False).accuracy
    assert "rotated" not in str(accuracy.notes)


def test_a_rotation_that_changes_the_outputs_fails_the_run(monkeypatch):
    monkeypatch.setattr(rotate, "rotation", lambda count: np.linalg.qr(random(count, count))[0])
    with pytest.raises(CheckFailed, match="rotated the channels"):
        quantized(transformer(), tune=True, has_int16=False)


def test_layers_that_share_a_bias_are_each_fitted_their_own(monkeypatch):
    monkeypatch.setattr(steps, "rotate", lambda network, _: rotate.Rotated(network.model, 0, 0))
    monkeypatch.setattr("pipeline.quantize.steps.is_better", lambda *_: True)
    accuracy = quantized(transformer(), tune=True, has_int16=False).accuracy
    assert worst(accuracy.tuned) < 1.3 * worst(accuracy.plain)
