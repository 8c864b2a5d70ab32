"""The task `rows`, and the forms of other tasks that look like one another."""

from dataclasses import replace

import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.graph.runtime import Session
from pipeline.output.manifest import read_manifest
from pipeline.portable.fit import Size
from pipeline.tasks import TASKS, decoder
from pipeline.tasks.recognise import usual_task
from tests.support import build, random
from tests.tasks import decoded_rows as made
from tests.tasks.decoded_rows import LAYOUTS, NETWORK, table
from tests.tasks.decoding import decoded, decoder_for, named, sampled


def assert_both_objects(found):
    np.testing.assert_allclose(found.boxes, made.BOXES, atol=1e-3)
    np.testing.assert_allclose(found.scores, made.SCORES, atol=1e-5)
    assert found.classes.tolist() == made.CLASSES


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_values_show_the_columns_and_the_keys_state_them(layout):
    outputs, keys = LAYOUTS[layout]
    read = decoder_for("rows", outputs, NETWORK, keys)
    assert_both_objects(found := read(named(outputs)))
    if "keypoints" in layout:
        np.testing.assert_allclose(found.keypoints[..., :2].reshape(2, -1), made.points[:2], atol=1e-3)
    assert usual_task(sampled(outputs, NETWORK)) == "rows"
    stated = read.task.settings(read.form, list(named(outputs)))
    assert decoder_for("rows", outputs, NETWORK, stated).form == read.form


@pytest.mark.parametrize("layout", ["left, top and size", "a count, and y first"])
def test_what_only_pictures_settle_is_among_the_readings(layout):
    outputs, keys = LAYOUTS[layout]
    offered = [one.keys for group in TASKS["rows"].readings(sampled(outputs, NETWORK)) for one in group]
    assert len(offered) <= 12 and any(one.items() >= keys.items() for one in offered)


@pytest.mark.parametrize("layout", ["a picture index", "dets and labels"])
def test_a_form_from_no_rows_reads_some(layout):
    outputs = LAYOUTS[layout][0]
    empty = [output[:0] if len(output) > 1 else output[:, :0] for output in outputs]
    seen = replace(sampled(empty, NETWORK), operators=frozenset({"NonMaxSuppression"}))
    read = decoder.decoder_for("rows", seen)
    assert not len(read(named(empty)).scores) and read.nms_iou is None
    assert_both_objects(read(named(outputs)))


def test_the_rows_of_a_batchs_other_pictures_are_dropped():
    outputs = LAYOUTS["a picture index"][0]
    other = outputs[0] + np.float32([1, 30, 0, 30, 0, 0, 0])
    assert_both_objects(decoder_for("rows", outputs, NETWORK)(named([np.vstack([other, outputs[0]])])))


@pytest.mark.parametrize("layout", ["a class number", "an objectness", "logits for a softmax"])
def test_tuning_weighs_the_objects_of_the_kept_classes(layout):
    outputs = LAYOUTS[layout][0]
    read = decoder_for("rows", outputs, NETWORK).keeping((1,))
    probes = read.task.probes(read.form, outputs, NETWORK, np.random.default_rng(0))
    of_boxes, of_scores = (
        np.abs(part.view(probes[part.output])).sum(axis=1) for part in (read.form.boxes, read.form.scores)
    )
    assert of_boxes.argmax() == 1 and of_boxes[0] < of_boxes[1] / 10 and of_scores[1] > 0


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"boxes": "out1"}, 'outputs.boxes: no output is called "out1"; the nearest is "out0"'),
        ({"boxes": "out0[0:5]"}, "outputs.boxes: .* has 5 columns, and this takes 4"),
        ({"scores": "out0[6:7]"}, r"outputs.scores: .* within \[0:6\]"),
        ({"scores": "out0[5:6]"}, "outputs.scores: .* between 0 and 1"),
        ({"labels": "out0[4:5]"}, "outputs.labels: .* no class numbers"),
        ({"scores": ["out0", "out0"]}, "outputs.scores: .* name one output"),
        ({"box_unit": "stride"}, "outputs.box_unit"),
        ({"background": "last"}, "outputs.scores: .* one column"),
        ({"row_count": "out0"}, "outputs.row_count: .* one number"),
    ],
)
def test_keys_that_do_not_fit_are_refused(keys, message):
    with pytest.raises(Refused, match=message):
        decoder_for("rows", LAYOUTS["a class number"][0], NETWORK, keys)


@pytest.mark.parametrize(
    "outputs",
    [[random(1, 200, 4), table(made.by_class)], [random(1, 40, 30) ** 2], [table(made.corners)]],
    ids=["raw boxes", "no boxes", "no scores"],
)
def test_other_tables_are_not_taken(outputs):
    with pytest.raises(Refused, match="rows of decoded boxes"):
        decoder_for("rows", outputs, NETWORK)


def test_an_nms_on_boxes_shifted_by_class_is_redone_from_the_plain_boxes(run_config, tmp_path):
    twins = np.vstack([made.corners[:100], made.corners[:100] + 0.5])
    scores = np.vstack([made.by_class[:100], made.by_class[:100] * 0.9])
    scores[100] = [0.7, 0, 0]  # This lies on the first object, in another class.
    model = build(
        """g (float[1,3,64,96] x) => (float y) {
            c = Conv(x, w)  mean = ReduceMean<keepdims=0>(c)  s = Sigmoid(mean)  nudge = Mul(s, tiny)
            boxes = Add(twins, nudge)  by_class = Add(scores, nudge)
            best = ReduceMax<axes=[2]>(by_class)  at = ArgMax<axis=2>(by_class)  label = Cast<to=1>(at)
            offsets = Mul(label, far)  shifted = Add(boxes, offsets)  ranked = Transpose<perm=[0,2,1]>(best)
            chosen = NonMaxSuppression(shifted, ranked, most, overlap, least)
            index = Gather<axis=1>(chosen, two)
            all = Concat<axis=2>(label, best, boxes)  y = Gather<axis=1>(all, index)
        }""",
        w=random(2, 3, 1, 1),
        twins=table(twins),
        scores=table(scores),
        tiny=np.float32(1e-4),
        far=np.float32(4096),
        most=np.array([50]),
        overlap=np.float32([0.5]),
        least=np.float32([0.25]),
        two=np.int64(2),
    )
    cut = 'cut = ["boxes", "by_class"]'
    ran = run_config(model, f'[preprocess]\ncolor = "rgb"\n[outputs]\ntask = "rows"\n{cut}\n')
    assert ran.status == 0, ran.err
    manifest = read_manifest(tmp_path / "out")
    assert manifest.before_nms.tensors == ("boxes", "by_class")
    found = decoder.open_decoder(tmp_path / "out", manifest)(
        {"boxes": table(twins), "by_class": table(scores)}
    )
    own = Session(model)({"x": random(1, 3, 64, 96)})["y"][0]
    assert found.classes.tolist() == own[:, 0].tolist() == [2, 1, 0]
    np.testing.assert_allclose(found.boxes, own[:, 2:], atol=1e-3)


def test_rt_detrs_chosen_rows_are_centres_in_fractions():
    assert_both_objects(
        decoded("yolov8", [table(made.centres / made.SIDES, made.score, made.label)], NETWORK)
    )


@pytest.mark.parametrize("task", ["yolov5", "yolox"])
def test_a_first_class_is_not_taken_for_an_objectness(task):
    cells = table(made.centres, made.by_class)[:, :126]
    with pytest.raises(Refused, match=r'only class scores.*set it to "yolov8"'):
        decoder_for(task, [cells], NETWORK)


def test_a_pose_heads_keypoints_have_a_unit_of_their_own():
    cells = table(made.centres / made.SIDES, made.by_class, made.points)[:, :126].swapaxes(1, 2)
    assert_both_objects(found := decoded("yolo-pose", [cells], NETWORK))
    np.testing.assert_allclose(found.keypoints[..., :2].reshape(2, -1), made.points[:2], atol=1e-3)


@pytest.mark.parametrize(("order", "axis"), [([0, 1, 2, 3], 1), ([0, 2, 3, 1], 3)])
def test_the_graph_shows_the_layout_of_prototypes_whose_shape_does_not(order, axis):
    model = build(
        f"""g (float[1,3,32,32] x) => (float rows, float masks) {{
            maps = Conv<strides=[4,4]>(x, w)  masks = Transpose<perm={order}>(maps)  rows = Identity(cells)
        }}""",
        w=random(8, 3, 1, 1),
        cells=np.tile(np.float32([16, 16, 8, 8, 0.1, *[1] * 8]), (1, 21, 1)).swapaxes(1, 2),
    )
    read = decoder.find_decoder("yolo-seg", model, Size(32, 32), [{"x": random(1, 3, 32, 32)}])
    assert read.form.prototypes.axis == axis
