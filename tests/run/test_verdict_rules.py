"""The verdict's rules, on made-up measurements."""

from dataclasses import replace

import pytest

from pipeline.output.manifest import Accuracy, CalibrationRecord, Manifest, Score
from pipeline.output.routes import losing_routes
from pipeline.output.verdict import concluded
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.targets.boards import Target
from tests.run.manifests import with_all_routes

SIZE = Size(8, 8)
STEPS = Preprocessing(SIZE, "rgb", 1, (0,) * 3, (1,) * 3, Fit("stretch", 0), "graph", SIZE, "rgb", "nchw")


def score(agreement, low=None, steadier=None):
    return Score(agreement, {"y": 0.01}, (agreement - 0.02 if low is None else low, 1), steadier=steadier)


def judged(delivered, pictures=32, scenes=None, floor=None, routes=None, **others):
    scenes = pictures if scenes is None else scenes
    manifest = Manifest(
        inputs=(),
        outputs=(),
        preprocessing=STEPS,
        task="classify",
        target=Target("vim3"),
        calibration=CalibrationRecord({}, ("a.png",) * pictures, (), scenes, pictures - scenes),
        accuracy=Accuracy(
            "top-1 agreement", pictures, delivered, steadier_metric="probability overlap", **others
        ),
    )
    every = with_all_routes(manifest).routes
    manifest = replace(manifest, routes={name: every[name] for name in (every if routes is None else routes)})
    manifest = concluded(manifest, has_calibration=True, has_scorer=False, min_agreement=floor)
    assert all(len(doubt) <= 230 for doubt in manifest.doubts)
    return manifest


@pytest.mark.parametrize(
    ("pictures", "scenes", "is_enough"),
    [(0, 0, False), (2, 2, False), (3, 3, True), (23, 0, False), (24, 0, True), (9, 2, False), (10, 2, True)],
)
def test_a_further_frame_counts_an_eighth_of_a_scene(pictures, scenes, is_enough):
    manifest = judged(score(0.97), pictures, scenes, floor=0.9)
    assert (manifest.verdict, manifest.failure is None) == ("ok" if is_enough else "doubts", is_enough)


def test_a_wide_interval_is_a_doubt_that_says_how_many_pictures_would_do():
    def all_agree(pictures):
        return judged(score(1, low=0.025 ** (1 / pictures)), pictures)

    assert "7 more held-back pictures would do, so give 52 in all" in all_agree(6).doubts[0]
    assert (all_agree(12).verdict, all_agree(13).verdict) == ("doubts", "ok")
    assert "`prep eval` on about 128 other" in judged(score(0.875, low=0.625)).doubts[0]


@pytest.mark.parametrize(("floor", "fails"), [(0.85, False), (0.95, True)])
def test_the_gate_fails_where_the_interval_reaches_well_under_it(floor, fails):
    manifest = judged(score(0.97, low=0.8), 8, floor=floor)
    assert manifest.verdict == "ok" and ("too little evidence" in (manifest.failure or "")) == fails


@pytest.mark.parametrize(
    ("agreement", "steadier", "verdict"),
    [
        (0.9, 0.9, "ok"),
        (0.8, 0.9, "doubts"),
        (0.9, 0.8, "doubts"),
        (0.8, 0.8, "accuracy-lost"),
        (1, 0.6, "accuracy-lost"),
        (0.8, None, "accuracy-lost"),
    ],
)
def test_a_classifier_is_judged_by_both_measures(agreement, steadier, verdict):
    manifest = judged(score(agreement, steadier=steadier))
    assert manifest.verdict == verdict and len(manifest.warnings) == (verdict != "ok")
    assert ("pegasus" in losing_routes(manifest)) == (verdict == "accuracy-lost")


def test_a_lucky_top_1_does_not_pass_the_gate():
    assert "probability overlap is 0.600" in judged(score(1, steadier=0.6), floor=0.9).failure


@pytest.mark.parametrize("steadier", [None, 0.9])
def test_a_route_under_the_line_is_a_doubt_and_is_not_recommended(steadier):
    good, bad = score(0.97, steadier=steadier), score(0.667, steadier=steadier)
    manifest = judged(good, tuned=good, tuned_without_ranges=bad, tflite=good)
    assert list(losing_routes(manifest)) == ["ksnn"]
    assert manifest.verdict == "doubts" and "the ksnn route gives an agreement of 66.7%" in manifest.doubts[0]


def test_the_verdict_and_the_gate_judge_the_routes_that_were_written():
    scores = {"tuned": score(0.97), "tuned_without_ranges": score(0.5)}
    without, alone = (judged(score(0.4), floor=0.9, routes=[name], **scores) for name in ("legacy", "ksnn"))
    assert (without.verdict, without.failure) == ("ok", None)
    assert alone.verdict == "accuracy-lost" and "0.500, under 0.9" in alone.failure
    assert "Remove target.routes" in alone.lost_accuracy


def test_a_run_that_could_write_no_route_has_a_doubt():
    assert "target.routes: none of these" in judged(score(0.97), routes=[]).doubts[0]


def test_a_gate_that_measured_nothing_fails():
    manifest = Manifest(inputs=(), outputs=(), task="classify", target=Target("vim3"))
    manifest = concluded(manifest, has_calibration=True, has_scorer=False, min_agreement=0.5)
    assert "nothing was measured" in manifest.failure and "nothing was written" in manifest.doubts[0]
