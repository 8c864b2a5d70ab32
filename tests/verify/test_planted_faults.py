"""Each check must trip on a wrong stage."""

import numpy as np
import onnx
import pytest

from pipeline.errors import CheckFailed
from pipeline.graph.ports import shapes
from pipeline.stages import camera, fold, preprocess
from pipeline.verify.checks import check_same
from pipeline.verify.claims import Outcome, Same
from tests.support import build, noise_for, random, small_net


def detector(first="Identity(x)", middle="Identity(c)", scores="Sigmoid(logits)"):
    """Boxes up to thousands and scores under 1, joined in one output."""
    return build(
        f"""net (float[1,3,6,6] x) => (float[1,?,?] y) {{
            first = {first}
            c = Conv(first, w)
            middle = {middle}
            boxes = Mul(middle, large)
            logits = Sub(middle, ten)
            scores = {scores}
            joined = Concat<axis=1>(boxes, scores)
            flat = Reshape(joined, shape)
            y = Transpose<perm=[0,2,1]>(flat)
        }}""",
        w=random(4, 3, 1, 1),
        large=np.float32(1000),
        ten=np.float32(10),
        zero=np.float32(0),
        more=np.float32(1.01),
        reverse=np.array([2, 1, 0]),
        shape=np.array([1, 8, 36]),
    )


@pytest.mark.parametrize(
    ("fault", "hint"),
    [
        ({"middle": "Transpose<perm=[0,1,3,2]>(c)"}, "A transpose [0, 1, 3, 2]"),
        ({"first": "Gather<axis=1>(x, reverse)"}, 'A channel swap (axis 1 reversed) of input "x"'),
        ({"middle": "Mul(c, more)"}, "a factor of 1.01"),
        ({"scores": "Mul(logits, zero)"}, "Neither a transpose nor a channel swap"),
        ({"scores": "Log(logits)"}, "differs by inf"),
    ],
)
def test_a_wrong_stage_stops_the_run(run_config, tmp_path, monkeypatch, fault, hint):
    monkeypatch.setattr(fold, "apply", lambda *_: Outcome(detector(**fault)))
    result = run_config(detector())
    assert result.status == 1
    assert 'stage fold: output "y"' in result.err and hint in result.err
    assert f'first tensor that differs is "{next(iter(fault))}"' in result.err
    assert "scores" in shapes(onnx.load(tmp_path / "out.failed/stages/03-fold.onnx"))
    assert not (tmp_path / "out").exists()


def test_the_right_stage_passes(run_config, monkeypatch):
    monkeypatch.setattr(fold, "apply", lambda *_: Outcome(detector(first="Neg(x)", middle="Neg(c)")))
    assert run_config(detector()).status == 0


@pytest.mark.parametrize("stage", [preprocess, camera])
def test_a_stage_whose_claim_shares_its_mistake_is_caught_end_to_end(run_config, monkeypatch, stage):
    right = stage.apply

    def wrong(model, image, *preprocessing, **settings):
        if preprocessing:
            return right(model, image, preprocessing[0]._replace(mean=(0, 0, 0)))
        return right(model, image, **settings | {"pad": np.zeros(1)})

    monkeypatch.setattr(stage, "apply", wrong)
    sections = '[camera]\nheight = 10\nwidth = 30\n[preprocess]\ncolor = "bgr"\nmean = 50\nfit = "letterbox"'
    result = run_config(small_net(), sections)
    assert result.status == 1 and "end to end" in result.err


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("(float[?] y) { y = Concat<axis=0>(x, x) }", "is 8 and should be 4"),
        ("(float[4] y, float[4] z) { y = Identity(x)  z = Neg(x) }", "there are 2 outputs"),
        ("(float[4] y) { y = Unheard(x) }", "does not run"),
    ],
)
def test_another_form_of_output_fails(body, message):
    old = build("net (float[4] x) => (float[4] y) { y = Identity(x) }")
    with pytest.raises(CheckFailed, match=message):
        check_same(old, build(f"net (float[4] x) => {body}"), Same(), [noise_for(old)])


def test_a_model_of_nans_is_not_called_equal_to_itself():
    model = build("net (float[4] x) => (float[4] y) { z = Sub(x, x)  y = Div(z, z) }")
    with pytest.raises(CheckFailed, match="only NaN"):
        check_same(model, model, Same(), [noise_for(model)])


def test_a_check_that_compared_nothing_says_so():
    model = build("net (float[4] x) => (int64[1,?] y) { z = Sub(x, x)  y = NonZero(z) }")
    (check,) = check_same(model, model, Same(), [noise_for(model)])
    assert '"y" stayed empty' in check.says


def test_scores_near_zero_may_differ_by_rounding_but_not_be_lost():
    def scores(last):
        body = f"net (float[4] x) => (float[4] y) {{ low = Sub(x, shift)  s = Sigmoid(low)  y = {last} }}"
        return build(body, shift=np.float32(11), rounding=np.float32(1e-7), zero=np.float32(0))

    old = scores("Identity(s)")
    assert check_same(old, scores("Add(s, rounding)"), Same(), [noise_for(old)])[0].difference > 0
    with pytest.raises(CheckFailed):
        check_same(old, scores("Mul(s, zero)"), Same(), [noise_for(old)])
