import shutil
from functools import partial

import numpy as np
import onnx
import pytest

from pipeline.acuitylite.worker import NEW
from pipeline.pictures.files import encode
from scripts.sample.drawing import CLASSES
from tests.acuity.runs import needs, prepare
from tests.labels.files import write
from tests.results.conftest import SECTIONS
from tests.support import ROOT, build, small_net

COLOURS = {"red": (200, 0, 0), "green": (0, 200, 0), "blue": (0, 0, 200)}


@pytest.fixture
def scored(json_of):
    return partial(json_of, "eval")


def write_labels(root, scenes, renumber=lambda number: number):
    """As Notepad saves them."""
    (root / "labels").mkdir(exist_ok=True)
    for file, scene in scenes.items():
        corners = scene.boxes.reshape(-1, 2, 2) / scene.picture.shape[1::-1]
        rows = np.hstack([corners.mean(axis=1), np.ptp(corners, axis=1)])
        lines = (
            " ".join(map(str, [renumber(at), *row])) for at, row in zip(scene.classes, rows, strict=True)
        )
        (root / "labels" / f"{file.stem}.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    return root


def test_both_forms_of_labels_give_one_ap_for_each_model_and_class(scored, prep, out, scenes, tmp_path):
    result = scored(out, write_labels(tmp_path, scenes))
    assert (result["metric"], result["score"], result["iou"], result["warnings"]) == (
        "box AP",
        0.01,
        0.65,
        [],
    )
    assert result["float"] > 0.6 and result["quantized"] == pytest.approx(result["float"], abs=0.05)
    counts = np.bincount(np.concatenate([scene.classes for scene in scenes.values()]))
    assert [(row["label"], row["count"]) for row in result["classes"]] == list(
        zip(CLASSES, counts, strict=True)
    )
    assert np.mean([row["float"] for row in result["classes"]]) == pytest.approx(result["float"])

    ids = [40, 3, 17]
    document = {
        "images": [{"id": file.stem, "file_name": file.name} for file in scenes],
        "categories": [{"id": id, "name": name} for id, name in zip(ids, CLASSES, strict=True)],
        "annotations": [
            {"image_id": file.stem, "category_id": ids[number], "bbox": [x1, y1, x2 - x1, y2 - y1]}
            for file, scene in scenes.items()
            for number, (x1, y1, x2, y2) in zip(scene.classes, scene.boxes.tolist(), strict=True)
        ],
    }
    printed = prep("eval", out, write(tmp_path, {"set.json": document}) / "set.json").out
    assert f"box AP {result['float']:.1%} {result['quantized']:.1%}" in " ".join(printed.split())


def test_wrong_labels_thresholds_and_a_wrong_simulation_lower_the_ap(scored, out, scenes, tmp_path):
    wrong = scored(out, write_labels(tmp_path, scenes, lambda number: (number + 1) % 3))
    assert wrong["float"] < 0.05 and "next to nothing" in wrong["warnings"][0]
    assert scored(out, write_labels(tmp_path, scenes), "--score", 1)["float"] == 0

    copy = shutil.copytree(out, tmp_path / "copy")
    model = onnx.load(copy / "model.onnx")
    for node in model.graph.node:
        node.op_type = node.op_type.replace("Sigmoid", "Sin")
    onnx.save(model, copy / "model.sim.onnx")
    broken = scored(copy, tmp_path)
    assert broken["quantized"] < 0.3 < broken["float"]


def colour_namer(place, names=f"names = {list(COLOURS)}"):
    """A classifier for the strongest channel, and class folders in which one green picture is filed as red."""
    model = build(
        "net (float[1,3,8,8] x) => (float[1,3] y) { c = Conv(x, w)  p = GlobalAveragePool(c)  y = Flatten(p) }",
        w=np.eye(3, dtype=np.float32).reshape(3, 3, 1, 1) / 50,
    )
    onnx.save(model, place / "net.onnx")
    filed = [(name, name) for name in COLOURS] + [("red", "green")]
    for folder, colour in filed:
        (place / "data" / folder).mkdir(parents=True, exist_ok=True)
        picture = np.full((9, 9, 3), COLOURS[colour], np.uint8)
        (place / "data" / folder / f"{colour}.png").write_bytes(encode(picture))
    sections = f'[preprocess]\ncolor = "rgb"\n[outputs]\ntask = "classify"\n{names}'
    return prepare(place, "net.onnx", sections, "data"), place / "data"


def test_class_folders_give_top_1(scored, tmp_path):
    result = scored(*colour_namer(tmp_path))
    assert (result["metric"], result["float"], result["quantized"]) == ("top-1", 0.75, 0.75)
    assert [(row["label"], row["float"]) for row in result["classes"]] == [
        ("red", 0.5),
        ("green", 1),
        ("blue", 1),
    ]


def test_without_names_the_folders_order_is_called_a_guess(scored, prep, tmp_path):
    out, data = colour_namer(tmp_path, names="")
    result = scored(out, data)
    assert result["float"] == 0.25 and any("which is a guess" in one for one in result["warnings"])
    shutil.rmtree(data / "blue")
    assert "the model has 3 classes" in prep("eval", out, data).err


@pytest.mark.acuity
@pytest.mark.acuity_in_ci
def test_acuitylite_is_scored_beside_the_simulation(scored, tmp_path):
    needs(NEW)
    result = scored(*colour_namer(tmp_path), "--acuitylite")
    assert result["acuitylite"] == 0.75 and result["classes"][0]["acuitylite"] == 0.5


def test_acuitylite_must_be_there(prep, out, scenes, tmp_path, monkeypatch):
    monkeypatch.delenv(NEW, raising=False)
    result = prep("eval", out, write_labels(tmp_path, scenes), "--acuitylite")
    assert result.status == 2 and NEW in result.err


@pytest.mark.parametrize(("key", "finding"), [('task = "segment"', '"segment"'), ("", "has no task")])
def test_other_tasks_are_refused_by_name(run_config, prep, tmp_path, key, finding):
    run_config(small_net(), f'[preprocess]\ncolor = "rgb"\n[outputs]\n{key}')
    (tmp_path / "labels").mkdir()
    result = prep("eval", tmp_path / "out", tmp_path)
    assert result.status == 2 and finding in result.err and "--no-labels" in result.err


def test_the_tflite_gets_a_column(scored, prep, out, scenes, tmp_path):
    labels = write_labels(tmp_path, scenes)
    refused = prep("eval", out, labels, "--tflite")
    assert (refused.status, "a uint8 [target]" in refused.err) == (2, True)
    (place := tmp_path / "uint8").mkdir()
    result = scored(prepare(place, ROOT / "configs/sample/yolox_shapes.onnx", SECTIONS), labels, "--tflite")
    assert result["tflite"] == pytest.approx(result["quantized"], abs=0.15)
    assert result["tflite"] > 0.3
    (place / "out/model.tflite").write_bytes(b"cut off")
    assert "does not run" in prep("eval", place / "out", labels, "--tflite").err
