import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.output.manifest import Score
from pipeline.portable.fit import Size
from pipeline.quantize import steps, tuner
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.score import enough, is_better, is_unclear
from pipeline.quantize.simulate import simulation
from pipeline.quantize.tune import clipping, headroom
from pipeline.quantize.tune import steps as tuning
from pipeline.quantize.tune.clipping import best_range, clipping_error
from pipeline.quantize.tune.rounding import fit
from pipeline.targets.encoding import Encoding
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.segment import MapForm
from tests.quantize.nets import ACTIVATIONS, everything, kernel, net, quantized, uneven, worst
from tests.support import random

SEGMENTER = Decoder(TASKS["segment"], MapForm(0, 1, "logits"), Size(16, 24))


@pytest.fixture(scope="module")
def tuned():
    return quantized(everything(), tune=True, pixels=True, has_int16=False)


@pytest.mark.parametrize(
    ("activation", "quantization"),
    [*((name, "uint8") for name in ACTIVATIONS), ("silu", "int8"), ("relu", "int8")],
)
def test_tuning_takes_back_most_of_the_loss(activation, quantization):
    accuracy = quantized(uneven(activation), tune="auto", quantization=quantization, has_int16=False).accuracy
    assert worst(accuracy.tuned) < worst(accuracy.plain) / 5


def test_the_tasks_agreement_rises():
    accuracy = quantized(uneven("silu"), tune="auto", decoder=SEGMENTER).accuracy
    assert (accuracy.metric, accuracy.pictures) == ("mean IoU", 4)
    assert accuracy.plain.agreement < 0.7 < 0.9 < accuracy.tuned.agreement


def test_the_tuned_model_keeps_the_form_that_the_toolkits_need(tuned):
    model = tuned.tuned
    onnx.checker.check_model(model, full_check=True)
    assert (model.ir_version, model.opset_import[0].version) == (6, 11)
    assert (model.graph.input, model.graph.output) == (everything().graph.input, everything().graph.output)
    assert [node.name for node in model.graph.node] == [node.output[0] for node in model.graph.node]


def test_the_tuned_model_and_its_ranges_are_all_that_the_simulation_holds(tuned):
    written = json.loads(tuned.ranges.to_json())
    assert list(written) == ["format", "quantization", "tensors", "weights"]
    ranges = Ranges(written["quantization"], written["tensors"], written["weights"])
    assert simulation(Network(tuned.tuned), ranges) == tuned.sim


def test_weights_lie_on_their_grid_so_that_the_toolkit_rounds_nothing(tuned):
    network = Network(tuned.tuned)
    assert set(tuned.ranges.weights) == {
        layer.name for layer in network.layers if network.weight(layer) is not None
    }
    for name, extent in tuned.ranges.weights.items():
        weight = network.weight(network.producer[name])
        assert np.array_equal(Encoding.for_range(*extent, "uint8").rounded(weight), weight)


def test_every_run_gives_the_same_bytes_and_leaves_the_model_alone(tuned):
    model = everything()
    again = quantized(model, tune=True, pixels=True, has_int16=False)
    assert again.tuned.SerializeToString() == tuned.tuned.SerializeToString()
    assert (again.ranges, again.accuracy) == (tuned.ranges, tuned.accuracy)
    assert model == everything()


def test_a_channel_swap_of_pixels_stays_exact():
    model = net(
        "g (float[1,3,8,12] x) => (float[?] y) { bgr = Conv(x, swap) a = Conv(bgr, w) b = Relu(a) y = Conv(b, v) }",
        swap=np.eye(3, dtype=np.float32)[::-1].reshape(3, 3, 1, 1),
        w=kernel(4, 3, 3, 3) * np.float32([1, 1, 1, 0.01])[:, None, None, None],
        v=kernel(4, 4, 1, 1) * np.float32([1, 1, 1, 100])[:, None, None],
    )
    result = quantized(model, tune=True, pixels=True)
    assert result.ranges.tensors["bgr"] == result.ranges.tensors["x"] == (0, 255)
    assert "bgr" not in result.ranges.weights


def test_auto_leaves_a_model_that_loses_nothing():
    result = quantized(uneven("relu", spread=1), tune="auto", quantization="int16")
    assert (result.tuned, result.ranges, result.accuracy.notes) == (None, None, ())


def test_a_tuned_model_that_does_worse_is_dropped(monkeypatch):
    def spoiled(*arguments, **options):
        good = tuning.refitted(*arguments, **options)
        return replace(good, ranges=Ranges("uint8", dict.fromkeys(good.ranges.tensors, (-0.01, 0.01))))

    monkeypatch.setattr(tuner, "refitted", spoiled)
    result = quantized(uneven("relu"), tune=True, has_int16=False)
    assert (result.tuned, result.ranges, result.accuracy.tuned) == (None, None, None)
    assert result.sim == quantized(uneven("relu"), tune=False, has_int16=False).sim
    assert "dropped" in result.accuracy.notes[0]


@pytest.mark.parametrize(
    ("new", "better", "unclear"),
    [
        (Score(0.95, {"y": 0.1}), True, False),
        (Score(0.9, {"y": 0.1}), True, False),
        (Score(0.9, {"y": 0.3}), False, False),
        (Score(0.95, {"y": 0.3}), True, True),
        (Score(0.89, {"y": 0.001}), False, True),
        (Score(0.95, {"y": 0.1}, lost=("a class",)), False, False),
    ],
)
def test_a_lower_agreement_is_never_better(new, better, unclear):
    old = Score(0.9, {"y": 0.2})
    assert (is_better(new, old), is_unclear(new, old)) == (better, unclear)


def test_the_steadier_measure_chooses_between_two_classifiers():
    lucky, close = Score(1, {"y": 0.3}, steadier=0.75), Score(0.83, {"y": 0.1}, steadier=0.93)
    assert is_better(close, lucky) and not is_better(lucky, close) and not is_unclear(close, lucky)
    assert enough(close, 0.1) and not enough(lucky, 0.1)


def test_luck_on_a_few_pictures_does_not_decide(monkeypatch):
    scores, lucky = steps.Judge.scores, [1.0]

    def with_luck(judge, *models):
        found = scores(judge, *models)
        return [replace(found[0], agreement=lucky.pop())] if lucky else found

    monkeypatch.setattr(steps.Judge, "scores", with_luck)
    accuracy = quantized(uneven("silu"), tune=True, decoder=SEGMENTER, has_int16=False).accuracy
    assert accuracy.plain.agreement < accuracy.tuned.agreement
    assert "measured on 48 views" in accuracy.notes[-1]


def test_few_pictures_are_filled_up_with_views_and_many_are_all_used():
    for count, fitted_on in ((8, "8 pictures and 56 more views of them"), (80, "80 pictures")):
        notes = quantized(uneven("relu"), tune=True, has_int16=False, count=count).accuracy.notes
        assert notes[-1].endswith(f" on {fitted_on}")


def test_an_outputs_greatest_values_get_room(monkeypatch):
    def high():
        return quantized(uneven("relu"), tune=True, has_int16=False).ranges.tensors["y"][1]

    monkeypatch.setattr(clipping, "CLIP_PENALTIES", (0.001, 0.001))
    roomy = high()
    monkeypatch.setattr(clipping, "OUTPUT_HEADROOM", 0)
    assert roomy > 1.1 * high()


def test_an_outlier_is_clipped_only_if_it_matters_little():
    values = np.append(np.linspace(-1, 1, 1000), 50)

    def high(outlier):
        weights = np.append(np.ones(1000), outlier)
        return best_range((-1, 50), weights.sum(), clipping_error(values, weights), "uint8")[1]

    assert high(1e-5) < 5
    assert high(1) > 45


def test_rounding_errors_cancel_between_inputs_that_move_together():
    patches = (random(1, 1, 2000) + random(1, 24, 2000, seed=1) / 5).astype(np.float32)
    matrix = random(1, 8, 24, seed=2)
    fitted, _ = fit(matrix, patches, matrix @ patches, np.ones((1, 8)), 0.01, "uint8")
    nearest = Encoding.for_range(matrix.min(), matrix.max(), "uint8").rounded(matrix)
    assert np.linalg.norm((fitted - matrix) @ patches) < np.linalg.norm((nearest - matrix) @ patches) / 2


def test_the_fit_takes_back_an_inherited_error_and_leaves_noise_alone():
    patches, matrix = random(1, 24, 400), random(1, 8, 24, seed=1)
    for misses, wanted in ((0.2 * matrix @ patches, 1.2 * matrix), (3 * random(1, 8, 400, seed=2), matrix)):
        fitted, _ = fit(matrix, patches, matrix @ patches + misses, np.ones((1, 8)), 0.01, "uint8")
        assert np.abs(fitted - wanted).mean() < 0.03


def test_the_shrinking_of_a_fit_from_noisy_inputs_can_be_undone():
    clean, matrix = random(1, 8, 20_000), random(1, 4, 8, seed=1)
    patches, results = clean + 0.3 * random(1, 8, 20_000, seed=2), matrix @ clean

    def slope(restored):
        fitted, _ = fit(matrix, patches, results, np.ones((1, 4)), 0.01, "uint8", restored)
        return np.vdot(fitted @ patches, results) / np.vdot(results, results)

    assert slope(0) < 0.93
    assert slope(1) == pytest.approx(1, abs=0.01)


def test_only_a_task_with_several_classes_gets_room_for_those_that_the_pictures_lack(monkeypatch):
    def top(decoder):
        """Of the last Conv's input."""
        return quantized(uneven("relu"), tune=True, decoder=decoder, has_int16=False).ranges.tensors["d"][1]

    roomy, without_task = top(SEGMENTER), top(None)
    monkeypatch.setattr(headroom, "FACTOR", 1)
    assert roomy > 1.1 * top(SEGMENTER)
    assert without_task == top(None)
