"""The task `dense`: each family's coding, its probes, its refusals, and how `prep init` finds it."""

import json
import tomllib
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.errors import Refused
from pipeline.graph.view import View
from pipeline.portable.fit import Size
from pipeline.stages import load
from pipeline.tasks.candidates import up_to
from pipeline.tasks.decoder import decoder_for
from pipeline.tasks.dense.layout import in_arrays
from pipeline.tasks.stated import Stated
from pipeline.tasks.task import OutputSamples
from tests.inspect.models import without_tuning
from tests.support import ROOT, random
from tests.tasks.raw_heads import HEADS, HEIGHT, OBJECTS, SCORE, WIDTH, points_of

NETWORK = Size(HEIGHT, WIDTH)


def sampled(outputs, keys):
    names = [str(place) for place in range(len(outputs))]
    return OutputSamples(NETWORK, [outputs], names, [None] * len(names), frozenset(), Stated(), keys=keys)


def decoded(decoder, outputs):
    return decoder({str(place): output for place, output in enumerate(outputs)})


@pytest.mark.parametrize("name", HEADS)
def test_the_objects_come_back(name):
    head = HEADS[name]
    found = decoded(decoder_for("dense", sampled(head.outputs, head.keys)), head.outputs)
    rows, boxes = np.argsort(found.classes), np.array([one[-1] for one in OBJECTS])
    assert found.classes[rows].tolist() == [one[-2] for one in OBJECTS]
    np.testing.assert_allclose(found.scores, SCORE, atol=1e-3)
    np.testing.assert_allclose(
        found.boxes[rows],
        np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]),
        atol=1e-2,
    )
    if "keypoints" in head.keys:
        np.testing.assert_allclose(found.keypoints[rows, :, :2], list(map(points_of, boxes)), atol=1e-2)


@pytest.mark.parametrize("name", HEADS)
def test_the_written_keys_give_the_same_form(name):
    samples = sampled(HEADS[name].outputs, HEADS[name].keys)
    decoder = decoder_for("dense", samples)
    assert (
        decoder_for("dense", replace(samples, keys=decoder.task.settings(decoder.form, samples.names))).form
        == decoder.form
    )


@pytest.mark.parametrize("name", HEADS)
def test_a_probe_weighs_a_change_by_how_far_it_moves_the_boxes(name):
    """Over many probes and changes, the two measures of a change are within a small factor of each other."""
    head = HEADS[name]
    decoder = decoder_for("dense", sampled(head.outputs, head.keys))
    before, (level, *_), rng = decoded(decoder, head.outputs), decoder.form.levels, np.random.default_rng(0)
    probes = [decoder.task.probes(decoder.form, head.outputs, NETWORK, rng) for _ in range(40)]
    assert {level.scores.output, level.boxes.output} <= probes[0].keys()
    costs, moves = [], []
    for seed in range(20):
        changes = [np.zeros_like(output) for output in head.outputs]
        for one in decoder.form.levels:
            numbers = in_arrays(one.boxes, one.grid, NETWORK, decoder.form.anchor_layout, changes)
            numbers += 1e-3 * random(*numbers.shape, seed=seed)
        after = decoded(
            decoder, [output + change for output, change in zip(head.outputs, changes, strict=True)]
        )
        old, new = (found.boxes[np.argsort(found.classes)] for found in (before, after))
        moves.append(np.square((new - old) / np.tile(old[:, 2:] - old[:, :2], 2)).sum())
        costs += [sum(np.vdot(probe[at], changes[at]) for at in probe) ** 2 for probe in probes]
    assert 1 < 30 * np.mean(costs) / np.mean(moves) < 12


def test_only_the_classes_that_matter_are_decoded():
    head = HEADS["YOLOv5's maps"]
    decoder = decoder_for("dense", replace(sampled(head.outputs, head.keys), classes=(2,)))
    assert decoded(decoder, head.outputs).classes.tolist() == [2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": ["0[5:8]", "l[5:8]"]}, 'outputs.scores: no output is called "l"'),
        ({"strides": [16, 8]}, "outputs.scores: .* the stride 16 has 4x6 cells"),
        ({"boxes": ["0[0:3]", "1[0:3]"]}, "outputs.boxes: .* takes four numbers"),
        ({"boxes": ["0[0:40]", "1[0:40]"]}, r"outputs.boxes: .* within \[0:8\]"),
        ({"anchors": [[1, 2], [3, 4]]}, "outputs.anchors: give a list for each stride"),
        ({"anchors_per_cell": [3, 3, 3]}, "outputs.anchors_per_cell: 3 entries for 2 strides"),
        ({"score_function": "none"}, "outputs.score_function: the scores do not lie between 0 and 1"),
    ],
)
def test_keys_that_do_not_fit_are_refused(change, message):
    head = HEADS["YOLOv5's maps"]
    with pytest.raises(Refused, match=message):
        decoder_for("dense", sampled(head.outputs, head.keys | change))


def ending_at(model, is_end):
    """Cuts a model behind the Convs that `is_end` picks by their number of channels, and drops its metadata."""
    view = View(load.apply(model).model)
    convs = [node.outputs[0].name for node in view.nodes if node.op_type == "Conv"]
    ends = [name for name in convs if is_end(view.shapes[name][1]) and len(view.shapes[name]) == 4]
    result = up_to(view, ends)
    del result.metadata_props[:]
    return result


def from_init(prep, tmp_path, model, pictures, *, tune=False):
    finished = prep("init", model, "--images", pictures, "-o", tmp_path / "net.toml")
    assert finished.status == 0, finished.err
    config = tmp_path / "net.toml" if tune else without_tuning(tmp_path / "net.toml")
    finished = prep("run", config, "--out", tmp_path / "out", "--json")
    assert finished.status == 0, finished.err
    return tomllib.loads(config.read_text())["outputs"], json.loads(finished.out)


def test_init_finds_the_head_of_the_sample_without_its_decoding(prep, tmp_path):
    sample, pictures = ROOT / "configs/sample/yolox_shapes.onnx", ROOT / "calibration/images"
    onnx.save(ending_at(onnx.load(sample), lambda channels: channels in (1, 3, 4)), tmp_path / "raw.onnx")
    keys, manifest = from_init(prep, tmp_path, tmp_path / "raw.onnx", pictures)
    assert (keys["task"], keys["box_coding"], keys["cell_offset"], len(keys["objectness"])) == (
        "dense",
        "exp",
        0,
        3,
    )
    assert not [doubt for doubt in manifest["doubts"] if "outputs." in doubt]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "wanted"), [("nanodet_320", 0.249), ("picodet_320", 0.290)])
def test_real_raw_heads_reach_their_ap_in_float(prep, shared, tmp_path, name, wanted):
    """The config's [target] is left out, since tuning would take minutes."""
    config, model = tmp_path / "net.toml", shared / f"models/{name}.onnx"
    assert prep("init", model, "--images", shared / "coco/train/images", "-o", config).status == 0
    text = config.read_text()
    config.write_text(text[: text.index("[calibration]")])
    assert prep("run", config, "--out", tmp_path / "out").status == 0
    assert json.loads(prep("eval", tmp_path / "out", shared / "coco/val", "--json").out)[
        "float"
    ] == pytest.approx(wanted, abs=0.01)


@pytest.mark.slow
def test_tuning_cuts_off_the_logits_that_run_away_where_no_face_is(prep, shared, tmp_path):
    model, pictures = shared / "models/blazeface.onnx", shared / "coco/train/images"
    keys, manifest = from_init(prep, tmp_path, model, pictures, tune=True)
    assert (keys["box_coding"], keys["keypoints"]) == ("linear", "regressors[4:16]")
    assert not [doubt for doubt in manifest["doubts"] if "outputs." in doubt]
    assert manifest["accuracy"]["plain"]["agreement"] < 0.1 < 0.5 < manifest["accuracy"]["tuned"]["agreement"]
