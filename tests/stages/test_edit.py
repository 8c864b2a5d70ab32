import json

import numpy as np
import onnx
import pytest

from tests.support import build, noise_for, outputs_of, random


def head(target=(1, 6, 20)):
    return build(
        """net (float[1,3,4,5] x) => (float[1,20,2] y) {
            c = Conv(x, w)
            flat = Reshape(c, target)
            axes = Constant<value = int64[1] {1}>()
            xy = Slice(flat, starts, ends, axes)
            moved = Add(xy, grid)
            y = Transpose<perm=[0,2,1]>(moved)
        }""",
        w=random(6, 3, 1, 1),
        target=np.array(target),
        starts=np.array([0]),
        ends=np.array([2]),
        grid=random(1, 2, 20, seed=1),
    )


def edits(*entries):
    return "".join("[[edit]]\n" + entry.replace("; ", "\n") + "\n" for entry in entries)


def verdict(result):
    assert result.status == 0, result.err
    return next(stage for stage in json.loads(result.out)["stages"] if stage["name"] == "edit")["checks"][0][
        "says"
    ]


def test_a_head_goes_from_3d_to_4d_by_edits_that_are_valid_only_together(run_config, tmp_path):
    np.save(tmp_path / "grid.npy", random(1, 2, 20, seed=1).reshape(1, 1, 2, 20).astype(np.float64))
    together = [
        'constant = "target"; value = [1, 1, 6, 20]',
        'constant = "axes"; value = [2]',
        'constant = "grid"; file = "grid.npy"',
        'node = "y"; attribute = "perm"; value = [0, 1, 3, 2]',
    ]
    alone = run_config(head(), edits(together[0]))
    assert alone.status == 2 and "edited model does not run" in alone.err
    assert "same values in another shape" in verdict(run_config(head(), edits(*together), "--json"))
    feeds = noise_for(head())
    (got,) = outputs_of(onnx.load(tmp_path / "out/model.onnx"), feeds)
    np.testing.assert_array_equal(got, outputs_of(head(), feeds)[0][None])


@pytest.mark.parametrize(
    ("edit", "says"),
    [
        ('constant = "ends"; value = [2]', "change nothing"),
        ('node = "y"; attribute = "perm"; value = [0, 1, 2]', "another order"),
        ('constant = "grid"; value = 0', "other values"),
    ],
)
def test_the_check_says_what_changed(run_config, edit, says):
    assert says in verdict(run_config(head(), edits(edit), "--json"))


def test_an_edit_can_mend_a_model_that_does_not_run(run_config):
    result = run_config(head((1, 6, 21)), edits('constant = "target"; value = [1, 6, 20]'), "--json")
    assert "baseline" in verdict(result)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ('constant = "targt"; value = [1]', 'edit[1].constant: no constant "targt"; the nearest is "target"'),
        ('constant = "target"; value = [1, 6.5, 20]', "6.5 does not fit the constant's type, int64"),
        ('constant = "target"; value = [[1], [2, 3]]', "rows differ"),
        ('constant = "target"; value = "big"', "give a number"),
        ('constant = "grid"; file = "absent.npy"', "edit[1].file"),
        ('constant = "grid"; file = "net.toml"', "numpy.save"),
        ('node = "movd"; attribute = "perm"; value = [0]', 'the nearest is "moved"'),
        ('node = "y"; attribute = "prem"; value = [0]', 'the nearest is "perm"'),
        ('node = "y"; attribute = "perm"; value = 1', "takes ints"),
        ('node = "y"; value = 1', "this one has node, value"),
        ('constant = "ends"; value = [1]; [[edit]]; constant = "ends"; value = [2]', "sets the same thing"),
    ],
)
def test_a_bad_edit_is_refused(run_config, edit, message):
    result = run_config(head(), edits(edit))
    assert result.status == 2 and message in result.err
