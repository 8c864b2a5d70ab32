import shutil
from functools import partial

import numpy as np
import onnx
import pytest

from pipeline.output.folder import hashes
from pipeline.pictures.files import read_picture
from pipeline.pictures.video import open_video, writing
from pipeline.portable.boxes import overlaps
from scripts.sample.drawing import CLASSES
from tests.support import ROOT, small_net, write_pictures


@pytest.fixture
def tried(json_of):
    return partial(json_of, "try")


def assert_finds(records, scene):
    hits = overlaps(scene.boxes, np.array([one["box"] for one in records]))
    assert len(records) == len(scene.boxes) and hits.max(axis=1).min() > 0.7  # as the sample's own test
    assert [records[at]["label"] for at in hits.argmax(axis=1)] == [CLASSES[at] for at in scene.classes]


def test_both_models_find_what_was_drawn_in_the_pictures_own_pixels(tried, out, scenes, tmp_path):
    before = hashes(out)
    result = tried(out, tmp_path / "images")
    assert (result["score"], result["warnings"], hashes(out)) == (0.3, [], before)
    for entry, (file, scene) in zip(result["pictures"], scenes.items(), strict=True):
        assert entry["file"] == str(file) and entry["float"] != entry["quantized"]
        assert_finds(entry["float"], scene)
        assert_finds(entry["quantized"], scene)


def test_the_thresholds_reach_the_decoding_and_boxes_are_clipped(tried, out, scenes):
    file = next(iter(scenes))
    usual, strict, crowded = (
        tried(out, file, *flags)["pictures"][0]["float"]
        for flags in ([], ["--score", 1], ["--score", 0, "--iou", 1, "--max-results", 300])
    )
    assert usual and not strict and len(crowded) == 300
    boxes = np.array([one["box"] for one in crowded])
    assert boxes.min() >= 0 and (boxes <= [500, 300] * 2).all()
    assert np.count_nonzero(overlaps(boxes[:1], boxes) > 0.8) > 1


def test_results_are_printed_and_drawn_side_by_side(prep, out, scenes, tmp_path):
    file, scene = next(iter(scenes.items()))
    result = prep("try", out, file, "--save", tmp_path / "new/drawn")
    assert result.out.count(CLASSES[scene.classes[0]]) >= 2 and "int16, simulated" in result.out
    assert "Running the pictures" in result.err
    (saved,) = (tmp_path / "new/drawn").iterdir()
    drawing = read_picture(saved)[-300:]
    for half in (drawing[:, :500], drawing[:, -500:]):
        changed = (half != scene.picture).any(axis=2)
        assert 0 < changed.mean() < 0.2
        for _, top, right, bottom in scene.boxes.astype(int):
            assert changed[(top + bottom) // 2, right - 10 : right + 10].any()


def test_saving_takes_nothing_away_and_can_be_repeated(tried, out, tmp_path):
    first, second = (write_pictures(tmp_path / name, 1, seed) for seed, name in enumerate("ab"))
    shutil.copy(first / "000.png", first / "000.try.png")
    before = hashes(first)
    inputs = first / "000.png", first / "000.try.png", second
    saved = [entry["saved"] for entry in tried(out, *inputs, "--save", first)["pictures"]]
    after = hashes(first)
    assert before.items() <= after.items() and len(set(saved)) == 3 and len(after) == 5
    assert len(tried(out, first, "--save", first)["pictures"]) == 1
    assert hashes(first).keys() == after.keys()


def test_a_video_gives_a_result_a_frame_and_a_drawn_video(tried, prep, out, scenes, tmp_path):
    scene = next(iter(scenes.values()))
    with writing(tmp_path / "clip.mp4", 10) as add:
        for frame in (scene.picture, scene.picture, np.full_like(scene.picture, 114)):
            add(frame)
    entries = tried(out, tmp_path / "clip.mp4", "--save", tmp_path)["pictures"]
    assert [entry["frame"] for entry in entries] == [0, 1, 2] and entries[2]["float"] == []
    assert_finds(entries[1]["float"], scene)
    drawn = open_video(tmp_path / "clip.try.mp4")
    assert drawn.rate == 10 and [frame.shape[1] for frame in drawn.frames()] == [1004] * 3
    assert "nothing found" in prep("try", out, tmp_path / "clip.mp4").out
    assert "passed over the video" in tried(out, tmp_path)["warnings"][0]


def test_a_damaged_picture_is_passed_over_in_a_folder_and_refused_by_name(tried, prep, out, scenes, tmp_path):
    (bad := tmp_path / "images/z.jpg").write_bytes(b"\xff\xd8")
    result = tried(out, bad.parent)
    assert len(result["pictures"]) == 3 and "z.jpg" in result["warnings"][0]
    refused = prep("try", out, next(iter(scenes)), bad, "--save", tmp_path / "drawn")
    assert refused.status == 2 and "z.jpg" in refused.err and not (tmp_path / "drawn").exists()


@pytest.mark.parametrize(
    ("arguments", "finding"),
    [
        (["absent.png"], "no folder or file"),
        (["notes.pdf"], "not a picture, a video"),
        (["images", "--score", "25"], "not from 0 to 1"),
        (["images", "--iou", "nan"], "not from 0 to 1"),
        (["images", "--save", "notes.pdf/drawn"], "is a file"),
    ],
)
def test_bad_arguments_are_refused(prep, out, scenes, tmp_path, monkeypatch, arguments, finding):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.pdf").write_bytes(b"%PDF\xff")
    result = prep("try", out, *arguments)
    assert result.status == 2 and finding in result.err


def test_a_missing_file_is_refused_and_a_changed_one_is_named(tried, prep, out, scenes, tmp_path):
    copy, file = shutil.copytree(out, tmp_path / "copy"), next(iter(scenes))
    shutil.copy(copy / "model.onnx", copy / "model.sim.onnx")
    assert "model.sim.onnx was changed" in tried(copy, file)["warnings"][0]
    (copy / "tail.onnx").unlink()
    result = prep("try", copy, file)
    assert result.status == 2 and 'tail.onnx" is missing' in result.err


def test_a_folder_of_format_1_opens(tried, tmp_path):
    shutil.unpack_archive(ROOT / "tests/run/format1/tuned.tar.xz", tmp_path)
    result = tried(tmp_path / "tuned", tmp_path / "tuned/board/input0.png", "--score", 0.5, "--iou", 0.5)
    best = result["pictures"][0]["quantized"][0]
    assert best["class"] == np.load(tmp_path / "tuned/board/expected0.npy").argmax()
    assert sum("changes nothing" in warning for warning in result["warnings"]) == 2


def test_without_a_task_or_a_simulation_the_float_outputs_are_summed_up(run_config, tried, tmp_path):
    run_config(model := small_net(), '[preprocess]\ncolor = "rgb"')
    pictures = write_pictures(tmp_path / "pictures", 1)
    (pictures / "000.ppm").write_bytes(b"P6 1 1 255 \1\0\0")
    result = tried(tmp_path / "out", pictures / "000.ppm", "--save", tmp_path / "drawn")
    ((entry,), warnings) = result["pictures"], " ".join(result["warnings"])
    red = onnx.numpy_helper.to_array(model.graph.initializer[0])[:, 0]
    assert entry["quantized"] is None and entry["float"][0]["shape"] == [1, 4, 8, 12]
    assert entry["float"][0]["max"] >= red.sum(axis=(1, 2)).max() - 1e-5 > 0
    assert "no task" in warnings and "no simulation" in warnings


def test_a_folder_without_preprocessing_is_refused(run_config, prep, tmp_path):
    run_config(small_net())
    result = prep("try", tmp_path / "out", write_pictures(tmp_path / "pictures", 1))
    assert result.status == 2 and "[preprocess]" in result.err


def test_the_users_scorer_is_never_run(run_config, tried, tmp_path):
    (tmp_path / "mine.py").write_text(
        "import pathlib\npathlib.Path(__file__).with_name('ran').touch()\ndef score(a, b): return 1"
    )
    sections = '[preprocess]\ncolor = "rgb"\n[outputs]\nscorer = "mine.py:score"\n[target]\nboard = "vim3"'
    run_config(small_net(), f"{sections}\ntune = false", "--images", write_pictures(tmp_path / "pictures"))
    (tmp_path / "ran").unlink()
    assert tried(tmp_path / "out", tmp_path / "pictures/000.png")["pictures"][0]["quantized"]
    assert not (tmp_path / "ran").exists()
