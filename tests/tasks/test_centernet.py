import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.portable.fit import Size
from pipeline.tasks.recognise import usual_task
from tests.tasks.decoding import decoded, decoder_for, named, sampled

WIDE = Size(32, 64)
BOX = [27, 6, 55, 22]  # about (41, 14): row 3 and column 10 at stride 4, and a quarter and a half further


def maps(classes=10, size=(7, 4), offset=(0.25, 0.5)):
    """One object of the last class. Its neighbour is warm too, and no peak."""
    heat = np.full((1, classes, 8, 16), 0.01, np.float32)
    heat[0, -1, 3, 10:12] = 0.9, 0.7
    return [heat, *(np.tile(np.float32(pair)[:, None, None], (1, 1, 8, 16)) for pair in (size, offset))]


def logits(heat):
    return np.log(heat / (1 - heat))


FORMS = {
    "apart": (maps(), {}),
    "in another order": (maps()[::-1], {}),
    "logits": ([logits(maps()[0]), *maps()[1:]], {}),
    "NHWC": ([one.transpose(0, 2, 3, 1) for one in maps()], {}),
    "joined": ([np.concatenate([logits(maps()[0]), *maps()[1:]], axis=1)], {}),
    "logarithms": (maps(size=np.log([7, 4])), {}),
    "y first": (maps(size=(4, 7), offset=(0.5, 0.25)), {"order": "yx"}),
    "joined, heat last": (
        [np.concatenate(maps()[::-1], axis=1)],
        {"heat": "out0[4:]", "size": "out0[2:4]", "offset": "out0[0:2]"},
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_one_planted_object_is_found(form):
    outputs, keys = FORMS[form]
    found = decoded("centernet", outputs, WIDE, keys=keys)
    np.testing.assert_allclose(found.boxes, [BOX], atol=1e-4)
    assert found.classes.tolist() == [9] and found.scores == pytest.approx([0.9])


@pytest.mark.parametrize("classes", [1, 2, 10])
def test_it_is_recognised_and_the_keys_that_it_proposes_give_the_same_form(classes):
    outputs = maps(classes)
    assert usual_task(sampled(outputs, WIDE)) == "centernet"
    guessed = decoder_for("centernet", outputs, WIDE)
    keys = guessed.task.settings(guessed.form, list(named(outputs)))
    assert keys == {"heat": "out0", "size": "out1", "offset": "out2", "log_size": False, "order": "xy"}
    assert decoder_for("centernet", outputs, WIDE, keys=keys).form == guessed.form


def test_a_key_outranks_the_values():
    found = decoded("centernet", maps(size=(3, 2)), WIDE, keys={"log_size": False})
    np.testing.assert_allclose(found.boxes, [[35, 10, 47, 18]])


def test_a_lone_heat_map_gives_its_peaks():
    assert usual_task(sampled(maps()[:1], WIDE)) == "centernet"
    (box,) = decoded("centernet", maps()[:1], WIDE).boxes
    assert ((box[:2] + box[2:]) / 2).tolist() == [42, 14]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"heat": "out9"}, 'outputs.heat: no map .* "out9"'),
        ({"size": "out0"}, r"outputs.size: .* 10 channels, and this takes two.*out0\[0:2\]"),
        ({"heat": "out0[4:30]"}, r"within \[0:10\]"),
    ],
)
def test_a_wrong_key_is_refused(keys, message):
    with pytest.raises(Refused, match=message):
        decoder_for("centernet", maps(), WIDE, keys=keys)
