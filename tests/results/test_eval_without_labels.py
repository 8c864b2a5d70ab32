"""`prep eval` without labels."""

import json
import shutil

import onnx
import pytest

from pipeline.output.manifest import read_manifest
from pipeline.pictures.video import writing
from tests.acuity.runs import PICTURES, prepare_small
from tests.labels.files import write
from tests.results.test_eval import colour_namer, write_labels
from tests.support import small_net, write_pictures


def test_the_held_back_pictures_give_the_runs_own_figures(json_of, prep, tmp_path):
    pictures = write_pictures(tmp_path / "pictures", 8)
    sections = '[preprocess]\ncolor = "bgr"\ndivide_by = 255\n[outputs]\ntask = "segment"'
    out = prepare_small(tmp_path, sections, images=pictures)
    record = json.loads((out / "manifest.json").read_text())
    (pictures / "unseen.txt").write_text("\n".join(record["calibration"]["unseen"]))
    result = json_of("eval", out, pictures / "unseen.txt", "--tflite")
    assert result["scores"] == {
        "quantized": record["accuracy"]["plain"],
        "tflite": record["accuracy"]["tflite"],
    }
    assert (result["metric"], result["pictures"], result["calibrated_on"]) == ("mean IoU", 4, 0)
    printed = " ".join(prep("eval", out, pictures / "unseen.txt").out.split())
    score = read_manifest(out).accuracy.plain
    assert f"mean IoU {score.agreement:.1%} 95% interval {score.interval[0]:.1%} to" in printed


def test_without_a_task_each_output_has_its_error(prep, tmp_path):
    printed = prep("eval", prepare_small(tmp_path), write_pictures(tmp_path / "other")).out
    assert 'error of "y"' in printed and 'error of "inner"' in printed and "interval" not in printed


def test_pictures_that_were_calibrated_on_are_noticed_under_any_name(json_of, out, scenes, tmp_path):
    name = next(iter(read_manifest(out).calibration.sources.values()))
    shutil.copy(PICTURES / name, tmp_path / f"images/renamed{(PICTURES / name).suffix}")
    result = json_of("eval", out, tmp_path / "images")
    assert (result["pictures"], result["calibrated_on"]) == (4, 1)
    assert any("calibrated on 1 of the 4" in one and "renamed" in one for one in result["warnings"])


def test_a_video_shows_a_wrong_simulation(json_of, out, scenes, tmp_path):
    with writing(tmp_path / "clip.mp4", 5) as add:
        for scene in scenes.values():
            add(scene.picture)
    assert json_of("eval", out, tmp_path / "clip.mp4")["scores"]["quantized"]["agreement"] > 0.95
    copy = shutil.copytree(out, tmp_path / "copy")
    model = onnx.load(copy / "model.onnx")
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sigmoid", "Sin")
    onnx.save(model, copy / "model.sim.onnx")
    assert any("accuracy is lost" in one for one in json_of("eval", copy, tmp_path / "clip.mp4")["warnings"])


@pytest.mark.parametrize(
    ("file", "data"),
    [("lables/a.txt", ""), ("labels/other.txt", "images"), ("images/a.xml", "images"), ("set.json", "")],
)
def test_broken_labels_are_still_refused(prep, json_of, out, scenes, tmp_path, file, data):
    write(tmp_path, {file: "0 0.5 0.5 0.1 0.1"})
    refused = prep("eval", out, tmp_path / data)
    assert refused.status == 2 and "--no-labels" in refused.err
    assert json_of("eval", out, tmp_path / data, "--no-labels")["pictures"] == 3


def test_labels_beside_the_pictures_are_scored_and_a_readme_is_no_label(json_of, out, scenes, tmp_path):
    (tmp_path / "images/README.txt").write_text("Taken on Monday.")
    assert "scores" in json_of("eval", out, tmp_path / "images")
    write_labels(tmp_path, scenes)
    assert json_of("eval", out, tmp_path / "images")["metric"] == "box AP"


def test_a_classifier_gets_both_measures_on_a_plain_folder(json_of, tmp_path):
    out, data = colour_namer(tmp_path)
    result = json_of("eval", out, data / "red")
    assert (result["metric"], result["steadier_metric"]) == ("top-1 agreement", "probability overlap")
    assert result["scores"]["quantized"]["steadier"] > 0.95


def test_a_folder_without_a_simulation_is_refused(run_config, prep, tmp_path):
    run_config(small_net(), '[preprocess]\ncolor = "rgb"')
    result = prep("eval", tmp_path / "out", write_pictures(tmp_path / "pictures"))
    assert result.status == 2 and "nothing to compare" in result.err
