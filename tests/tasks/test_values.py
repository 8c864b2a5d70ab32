"""The tasks whose result is the values themselves: `embedding`, `image` and `values`."""

import json

import numpy as np
import onnx
import pytest

from pipeline.errors import Refused
from pipeline.portable.fit import Fit, Size
from pipeline.tasks import TASKS
from pipeline.tasks.recognise import usual_task
from tests.stages.size.nets import Net
from tests.support import random, write_pictures
from tests.tasks.decoding import decoded, decoder_for, sampled

WIDE = Size(32, 64)


@pytest.mark.parametrize(
    ("output", "task"),
    [
        (random(1, 512), "embedding"),
        (random(1, 100) / np.linalg.norm(random(1, 100)), "embedding"),
        (random(1, 1000), "classify"),
        (random(1, 3, 64, 128) * 0.1 + 0.5, "image"),
    ],
)
def test_which_task_the_values_point_to(output, task):
    assert usual_task(sampled([output], WIDE)) == task


def test_vectors_agree_by_their_cosine():
    one, other = (decoded("embedding", [np.float32([vector])], WIDE) for vector in ([3, 4, 0], [0, 8, 6]))
    assert TASKS["embedding"].agreement([one], [other]) == pytest.approx(0.64)


def test_a_high_cosine_does_not_hide_that_all_vectors_became_one():
    task, wanted = TASKS["embedding"], list(20 + random(8, 64))
    same = [np.full(64, 20.0)] * 8
    assert task.agreement(wanted, same) > 0.99 and task.lost(wanted, same)
    assert not task.lost(wanted, list(wanted + 0.1 * random(8, 64, seed=1)))


def test_a_psnr_of_40_db_is_an_agreement_of_97_percent():
    ramp = np.linspace(0, 5, 32 * 64, dtype=np.float32).reshape(1, 32, 64, 1)
    one, other = (decoded("image", [values], WIDE) for values in (ramp, ramp + 0.05))
    assert TASKS["image"].agreement([one], [other]) == pytest.approx(0.97, abs=1e-5)


def test_the_letterbox_is_no_part_of_the_pictures_values():
    values = np.full((1, 1, 32, 64), 9, np.float32)
    values[..., 16:48] = 2
    task = TASKS["image"]
    moved = task.moved(decoded("image", [values], WIDE), Fit("letterbox-center").way_back(Size(50, 50), WIDE))
    assert moved.shape == (1, 50, 50) and task.records(moved, ()) == [{"min": 2, "mean": 2, "max": 2}]


@pytest.mark.parametrize(
    ("shapes", "are_values"),
    [
        ([(1, 1)], True),
        ([(1,), (1,), (1,)], True),
        ([(1, 136)], True),
        ([(1, 21, 3), (1, 1)], True),
        ([(1, 1, 1, 1404), (1, 1, 1, 1)], True),
        ([(1, 10)], False),
        ([(1, 1000), (1, 512)], False),
    ],
)
def test_plain_numbers_are_proposed_only_where_they_are_no_classes(shapes, are_values):
    assert (usual_task(sampled([random(*shape) for shape in shapes], WIDE)) == "values") == are_values


def test_the_numbers_are_those_of_every_float_output_that_is_no_map():
    outputs = [np.float32([[1, 2]]), random(1, 3, 16, 32), np.int64([7]), np.float32([[[3, 4], [5, 6]]])]
    assert TASKS["values"].records(decoded("values", outputs, WIDE), ()) == [{"vector": [1, 2, 3, 4, 5, 6]}]
    with pytest.raises(Refused, match="that are not maps"):
        decoder_for("values", outputs[1:3], WIDE)


def test_an_error_counts_against_the_spread_in_any_unit():
    wanted = random(16, 2) * [1, 50] + [0, 300]
    got = wanted + 0.1 * wanted.std(axis=0, ddof=1)
    assert TASKS["values"].agreement(list(wanted), list(got)) == pytest.approx(0.9)


def test_one_ruined_score_is_not_hidden_by_many_coordinates():
    task, wanted = TASKS["values"], random(8, 100) * 20 + 100
    wanted[:, 99] = np.linspace(0, 1, 8)
    got = np.rint(wanted / 2) * 2
    assert task.agreement(list(wanted), list(got)) > 0.95
    assert "the number at place 99 is off" in task.lost(list(wanted), list(got))[0]
    got[:, 99] = wanted[:, 99]
    assert not task.lost(list(wanted), list(got))


def test_plain_numbers_go_from_init_to_try_and_stay_a_guess(prep, tmp_path):
    net = Net([1, 3, 32, 32])
    pooled = net("Flatten", net("GlobalAveragePool", net("Relu", net.conv("x", 8, 5, 4))))
    heads = [net("Gemm", pooled, net.learned(8, count)) for count in (1, 3)]
    onnx.save(net.model(heads), model := tmp_path / "m.onnx")
    pictures, config, out = write_pictures(tmp_path / "pictures", 20), tmp_path / "m.toml", tmp_path / "out"
    assert (
        json.loads(prep("init", model, "--images", pictures, "-o", config, "--json").out)["preset"]
        == "values"
    )
    config.write_text(config.read_text().replace("[target]", "[target]\ntune = true"))
    ran = prep("run", config, "--out", out, "--json")
    assert ran.status == 0, ran.err
    assert "pictures cannot show what plain numbers mean" in " ".join(json.loads(ran.out)["doubts"])
    tried = prep("try", out, pictures / "000.png", "--json", "--save", tmp_path / "drawn")
    (seen,) = json.loads(tried.out)["pictures"]
    assert len(seen["float"][0]["vector"]) == 4
    np.testing.assert_allclose(seen["quantized"][0]["vector"], seen["float"][0]["vector"], atol=0.05)
