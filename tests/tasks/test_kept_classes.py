"""`outputs.classes` narrows a model's results to some classes, which keep their numbers."""

import numpy as np
import pytest

from pipeline.output.manifest import read_manifest
from pipeline.tasks.decoder import open_decoder
from tests.host.kinds import KINDS
from tests.host.test_decode import DETECTORS, NETWORK
from tests.support import build, random
from tests.tasks.decoded_rows import LAYOUTS
from tests.tasks.decoding import decoder_for, named

CASES = {
    **{name: DETECTORS[name] for name in ("yolox maps", "yolov8", "after top-k")},
    **{name: KINDS[name][:2] for name in ("keypoints", "masks", "centernet", "boxes apart from scores")},
    **{name: ("rows", LAYOUTS[name][0]) for name in ("a class number", "logits for a softmax")},
}


@pytest.mark.parametrize("case", CASES)
def test_a_detector_gives_only_the_kept_class_and_loses_none_of_it(case):
    task, outputs = CASES[case]
    outputs = [output.astype(np.float32) for output in outputs]
    whole = decoder_for(task, outputs, NETWORK, iou=1, most_results=10_000)
    before, after = whole(named(outputs)), whole.keeping((1,))(named(outputs))
    assert set(after.classes) == {1} < set(before.classes)
    assert set(before.scores[before.classes == 1]) <= set(after.scores)


def test_a_classifier_ranks_the_kept_classes_by_their_own_probabilities():
    outputs = [np.float32([[0.5, 0.1, 0.15, 0.25]])]
    found = decoder_for("classify", outputs, NETWORK).keeping((1, 3))(named(outputs))
    assert found.classes.tolist() == [3, 1] and found.probabilities == pytest.approx([0.25, 0.1])


def test_a_segmenter_leaves_the_other_classes_out_and_is_measured_on_the_kept():
    def scores(*labels):
        return [np.eye(3, dtype=np.float32)[np.tile(labels, (4, 1))].transpose(2, 0, 1)[None]]

    wanted = scores(0, 0, 1, 1, 2, 2)
    read = decoder_for("segment", wanted, NETWORK).keeping((2,))
    assert read.task.records(read(named(wanted)), ()) == [{"class": 2, "mask_area": 8}]
    for got, agreement in ((scores(1, 1, 0, 0, 2, 2), 1), (scores(0, 0, 2, 2, 2, 2), 0.5)):
        assert read.task.agreement([read(named(wanted))], [read(named(got))]) == pytest.approx(agreement)


def run(run_config, keys):
    model = build(
        "g (float[1,3,8,8] x) => (float y) { c = Conv(x, w)  y = Flatten(c) }", w=random(3, 3, 8, 8) / 99
    )
    return run_config(model, f'[preprocess]\ncolor = "rgb"\n[outputs]\n{keys}\n')


NAMED = 'task = "classify"\nnames = ["cat", "dog", "bird"]\n'


def test_names_and_numbers_reach_the_output_folder(run_config, tmp_path):
    assert run(run_config, NAMED + 'classes = ["bird", 0, "cat"]').status == 0
    assert open_decoder(tmp_path / "out", read_manifest(tmp_path / "out")).kept_classes == (0, 2)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (NAMED + 'classes = ["brid"]', 'the nearest is "bird"'),
        (NAMED + "classes = [3]", "classes are 0 to 2"),
        (NAMED + "classes = []", "give class names or numbers"),
        ('task = "classify"\nclasses = "cat"', "set outputs.names"),
        ('task = "embedding"\nclasses = [0]', '"embedding" has no classes'),
        ("classes = [0]", "no task is set"),
    ],
)
def test_classes_that_the_model_lacks_are_refused(run_config, keys, message):
    ran = run(run_config, keys)
    assert ran.status == 2 and "outputs.classes" in ran.err and message in " ".join(ran.err.split())
