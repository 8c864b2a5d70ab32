import json
import os
import tomllib

import numpy as np
import onnx
import pytest

from pipeline.config.read import read_config
from tests.inspect.models import classifier, small, without_tuning
from tests.stages.size.nets import Net, declared_free, export
from tests.stages.size.networks import yolov8
from tests.support import ROOT, build, random


@pytest.fixture
def init(prep, tmp_path, monkeypatch):
    """Writes a config for a model, runs it, and gives its path."""
    monkeypatch.chdir(tmp_path)

    def run(model, *options):
        onnx.save(model, "model.onnx")
        assert (finished := prep("init", "model.onnx", *options)).status == 0, finished.err
        assert (finished := prep("run", "model.toml")).status == 0, finished.err
        return tmp_path / "model.toml"

    return run


def guesses(config):
    return {line.split()[0] for line in config.read_text().splitlines() if "# guess: " in line}


@pytest.mark.parametrize(
    ("kind", "task", "fit"),
    [
        ("yolov5", "yolov5", "letterbox-center"),
        ("yolov8", "yolov8", "letterbox-center"),
        ("classify", "classify", "stretch"),
        ("imagenet", "classify", "crop"),
        ("segment", "segment", "stretch"),
    ],
)
def test_a_model_is_recognised_and_its_config_runs(init, kind, task, fit):
    config = read_config(path := init(small(kind)))
    assert (config.outputs.task, config.preprocess.fit, config.target.board) == (task, fit, "vim3")
    assert guesses(path) == {"task", *tomllib.loads(path.read_text())["preprocess"]}


def test_a_named_preset_is_no_guess_at_the_task(init):
    path = init(onnx.load(ROOT / "configs/sample/yolox_shapes.onnx"), "--preset", "YOLOX")
    assert read_config(path).preprocess.color == "bgr"
    assert "task" not in guesses(path)


def test_free_axes_get_numbers_that_are_marked(init):
    path = init(declared_free(export(classifier, 32, 32), 0, 2, 3))
    asked = read_config(path).input
    assert (asked.batch, asked.height, asked.width) == (1, 224, 224)
    assert {"height", "width"} <= guesses(path)


def stating(model, **entries):
    onnx.helper.set_model_props(model, {key: str(value) for key, value in entries.items()})
    return model


def test_what_the_file_states_is_no_guess(init):
    free = declared_free(export(lambda net: classifier(net, 1000), 32, 32), 0, 2, 3)
    path = init(stating(free, task="classify", imgsz=[64, 96], names=dict(enumerate(range(1000)))))
    config = read_config(path)
    assert (config.input.height, config.input.width, config.outputs.task) == (64, 96, "classify")
    assert guesses(path) == set() and "guessed" not in tomllib.loads(path.read_text())
    assert (config.preprocess.mean, config.preprocess.fit) == ([0], "stretch")  # since it is not square
    assert "states 1000 class names" in path.read_text() and "# names =" not in path.read_text()


@pytest.mark.parametrize(
    ("kind", "entries", "task", "fit"),
    [
        ("classify", {"task": "classify", "imgsz": [64, 64]}, "classify", "crop"),
        ("segment", {"task": "semantic"}, "segment", "letterbox-center"),
        ("segment", {"task": "depth"}, "image", "stretch"),
        ("yolov8", {"task": "detect", "head": "RTDETRDecoder"}, "yolov8", "stretch"),
    ],
)
def test_each_of_ultralytics_families_gets_its_own_preprocessing(init, kind, entries, task, fit):
    path = init(stating(small(kind), **{"imgsz": [64, 96], "names": {0: "a"}} | entries))
    config = read_config(path)
    assert (config.outputs.task, config.preprocess.fit) == (task, fit)
    assert (config.preprocess.divide_by, config.preprocess.mean, guesses(path)) == (255, [0], set())


@pytest.mark.parametrize("options", [(), ("--preset", "text")])
def test_a_reader_of_plates_is_recognised_and_stretches(init, options):
    net = Net([1, 3, 24, 96])
    steps = net("ReduceMean", net.conv("x", 40, 5, 4), axes=[0, 2], keepdims=0)
    config = read_config(init(net.model(net("Add", steps, 9.0 * (np.arange(40)[:, None] == 39))), *options))
    assert (config.outputs.task, config.preprocess.color) == ("text", "bgr")
    assert (config.preprocess.std, config.preprocess.fit) == ([128], "stretch")


@pytest.mark.parametrize(("after", "has_target"), [("y = Conv(s, w)", False), ("t, y = TopK(c, k)", True)])
def test_the_target_is_off_only_for_an_operator_that_the_cut_leaves(prep, init, after, has_target):
    model = build(
        f"""g (float[1,3,8,8] x) => ({"int64" if has_target else "float"}[?,?,?,?] y) {{
            c = Conv(x, w)  {"" if has_target else "s = GridSample(c, grid)"}  {after}
        }}""",
        16,
        w=random(3, 3, 1, 1),
        grid=random(1, 8, 8, 2),
        k=np.array([2]),
    )
    path = init(model)
    warnings = " ".join(json.loads(prep("init", "model.onnx", "-o", "b.toml", "--json").out)["warnings"])
    assert bool(read_config(path).target) == has_target
    assert ('GridSample "s"' in warnings) == ('GridSample "s"' in path.read_text()) == (not has_target)


@pytest.mark.parametrize(
    ("options", "size"), [(("--height", 96, "--width", 128), (96, 128)), (("--width", 32), (None, 32))]
)
def test_the_size_that_is_asked_for_is_no_guess(init, options, size):
    path = init(small("yolov8"), *options)
    config = read_config(path)
    assert (config.input.height, config.input.width, config.outputs.task) == (*size, "yolov8")
    assert not {"height", "width"} & guesses(path)
    assert "# names =" in path.read_text()


def test_a_detector_that_is_declared_too_small_gets_a_usable_size(prep, tmp_path):
    onnx.save(export(yolov8, 32, 32), model := tmp_path / "model.onnx")
    written = json.loads(prep("init", model, "-o", tmp_path / "a.toml", "--json").out)
    assert (written["guesses"]["input.height"], written["guesses"]["input.width"]) == (640, 640)
    assert "declared at 32x32" in written["warnings"][0]


def test_the_keys_of_a_task_are_written_and_stay_guesses_without_pictures(init, tmp_path):
    net = Net([1, 3, 64, 64])
    y = net("Relu", net.conv("x", 4, 5, 4))
    maps = net("Sigmoid", net("Sub", net.conv(y, 3, 1), 9.0)), net.conv(y, 2, 1), net.conv(y, 2, 1)
    path = init(net.model(list(maps)), "--preset", "centernet")
    assert {"heat", "size", "offset", "log_size", "order"} <= guesses(path)
    doubts = " ".join(json.loads((tmp_path / "build/model/manifest.json").read_text())["doubts"])
    assert "outputs.heat = " in doubts and "there are no pictures to test that on" in doubts


def test_a_size_that_does_not_fit_is_refused_by_its_flag(prep, tmp_path):
    finished = prep(
        "init", ROOT / "configs/sample/yolox_shapes.onnx", "-o", tmp_path / "a.toml", "--height", 100
    )
    assert (finished.status, "--height: at 100x" in finished.err) == (2, True), finished.err
    assert os.listdir(tmp_path) == []


def test_a_grey_model_with_a_batch(init):
    net = Net([4, 1, 32, 32])
    config = read_config(init(net.model(classifier(net)), "--preset", "imagenet"))
    assert (config.preprocess.color, config.preprocess.mean, config.input.batch) == ("gray", [0.449], 1)


def test_a_model_that_scales_its_own_input(init):
    net = Net([1, 3, 16, 16])
    assert read_config(init(net.model(net.conv(net("Div", "x", 255.0), 2)))).preprocess.divide_by == 1


@pytest.mark.parametrize(("scale", "divide_by"), [(1, 255), (0.01, 1)])
def test_the_first_weights_hint_at_the_range_of_the_input(init, scale, divide_by):
    net = Net([1, 3, 16, 16])
    model = net.model(net("Flatten", net("Conv", "x", scale * net.learned(2, 3, 3, 3)), axis=3))
    assert read_config(init(model)).preprocess.divide_by == divide_by


def test_two_images_of_no_clear_layout(init):
    path = init(build("g (float[1,8,8,3] a, float[1,8,8,3] b) => (float[1,8,8,3] y) { y = Add(a, b) }"))
    config = read_config(path)
    assert (config.input.name, config.input.layout, config.target) == ("a", "nhwc", None)
    assert {"name", "layout"} <= guesses(path)


def test_every_commented_key_can_be_switched_on(init):
    path = init(small("classify"))
    lines = path.read_text().splitlines()
    path.write_text("\n".join(lines[:3] + [line.removeprefix("# ") for line in lines[3:]]))
    assert read_config(path).camera.height == 540


def test_odd_paths_stay_paths(prep, tmp_path, pictures):
    model = tmp_path / '模型 "a" $(b) #c' / "it's.onnx"
    model.parent.mkdir()
    onnx.save(small("classify"), model)
    config = tmp_path / "new" / "folder" / "my.toml"
    assert prep("init", model, "--images", pictures, "-o", config).status == 0
    assert not os.path.isabs(tomllib.loads(config.read_text())["model"]["path"])
    assert read_config(config).model.path.samefile(model)
    assert read_config(config).calibration.images.samefile(pictures)


def test_refusals_write_nothing(prep, tmp_path):
    onnx.save(small("classify"), model := tmp_path / "model.onnx")
    (taken := tmp_path / "taken.toml").write_text("mine")
    new = ("-o", tmp_path / "new.toml")
    for options, finding in (
        (("-o", taken), "exists already"),
        (("--preset", "yolo8", *new), 'the nearest is "yolov8"'),
        (("--preset", "yolox", *new), "does not fit this model"),
        (("--images", tmp_path / "absent", *new), "no folder or file"),
    ):
        finished = prep("init", model, *options)
        assert (finished.status, finding in finished.err) == (2, True), finished.err
    assert (taken.read_text(), sorted(os.listdir(tmp_path))) == ("mine", ["model.onnx", "taken.toml"])


REAL = {
    "yolox_nano": "yolox",
    "yolov5n": "yolov5",
    "resnet18": "imagenet",
    "deeplabv3": "segment",
    "nanodet_320": "dense",
    "lprnet": "text",
    "ultraface_rfb_320": "detect",
    "yunet_n_320_320": "yunet",
    "yunet_n_dynamic": "yunet",
    "tbefn_180x320": "image",
    "centerface": "centernet",
    "ppocr_rec": "text",
    "shapes_seg_nms": "yolo-seg",
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "with_pictures"), [*((name, False) for name in REAL), ("yunet_n_dynamic", True)]
)
def test_real_models_go_from_init_through_run(prep, shared, tmp_path, pictures, name, with_pictures):
    config, options = tmp_path / "config.toml", ("--images", pictures) * with_pictures
    written = prep("init", shared / "models" / f"{name}.onnx", "-o", config, "--json", *options)
    assert json.loads(written.out)["preset"] == REAL[name]
    finished = prep("run", without_tuning(config), "--out", tmp_path / "out")
    assert finished.status == 0, finished.err
    assert (tmp_path / "out/pegasus/convert.sh").exists() == with_pictures
