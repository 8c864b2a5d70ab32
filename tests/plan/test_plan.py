"""`prep plan`, on a small segmenter."""

import json
import re
import tomllib

import cv2
import numpy as np
import onnx
import pytest

from pipeline.commands.plan import finalists
from pipeline.config.read import read_config
from pipeline.output.manifest import read_manifest
from pipeline.pictures.files import encode
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import ACTIVATIONS, kernel, net
from tests.support import random

SIDE = 128
CONFIG = """# The door's camera
[model]
path = "net.onnx"  # trained in May

[preprocess]
color = "rgb"
divide_by = 64
mean = 2
fit = "letterbox"

[outputs]
task = "segment"

[calibration]
images = "pictures"
count = 4

[target]
board = "vim3"
"""


def segmenter(activation="silu", ending="y = Conv(d, wy)", gains=1, **more):
    """Its classes follow the colours, so they change little with the size."""
    act = ACTIVATIONS[activation]
    gains = np.ones(16, np.float32) * gains
    return net(
        f"""g (float[1,3,{SIDE},{SIDE}] x) => (float[1,3,{SIDE},{SIDE}] y) {{
            a = Conv(x, wa, ba) {act.format(x="a", y="b")}
            c = Conv(b, wc, bc) {act.format(x="c", y="d")}
            {ending}
        }}""",
        wa=kernel(16, 3, 1, 1) * gains[:, None, None, None],
        ba=random(16, seed=4) / 4 * gains,
        wc=kernel(16, 16, 1, 1, seed=1) / gains[:, None, None],
        bc=random(16, seed=5) / 4,
        wy=kernel(3, 16, 1, 1, seed=2),
        **more,
    )


def rate_of(model, times=1):
    return round(times * 1000 / estimate(model, A311D.timing).milliseconds)


@pytest.fixture
def plan(prep, tmp_path):
    """Plans for so many times the model's own rate, on pictures that are twice as wide as high."""
    (tmp_path / "pictures").mkdir()
    for number in range(10):
        colours = np.random.default_rng(number).integers(0, 256, (4, 8, 3), np.uint8)
        picture = cv2.resize(colours, (160, 80), interpolation=cv2.INTER_CUBIC)
        (tmp_path / f"pictures/{number}.png").write_bytes(encode(picture))

    def run(model, times, *arguments, config=CONFIG):
        onnx.save(model, tmp_path / "net.onnx")
        (tmp_path / "door.toml").write_text(config)
        done = prep("plan", tmp_path / "door.toml", "--fps", rate_of(model, times), *arguments)
        assert (tmp_path / "door.toml").read_text() == config
        return done

    return run


def chosen_by(done):
    assert done.status == 0, done.err
    found = json.loads(done.out)
    return found, found["chosen"]


def test_the_planned_config_runs_at_the_rate_with_the_figures_that_the_plan_gave(plan, prep, tmp_path):
    found, chosen = chosen_by(plan(segmenter(), 3, "-o", tmp_path / "new/fast.toml", "--json"))
    assert chosen["size"] == {"height": SIDE // 2, "width": SIDE} and 0.2 < chosen["silu_to_relu"] < 0.5
    assert chosen in found["finalists"] and len(found["finalists"]) < len(found["frontier"])
    assert 0.8 < chosen["accuracy"] < found["full"]["accuracy"] == 1
    assert chosen["tuning"]["milliseconds_added"] < 0 < chosen["host_milliseconds"]
    times, accuracies = ([point[key] for point in found["frontier"]] for key in ("milliseconds", "accuracy"))
    assert times == sorted(times, reverse=True) and accuracies == sorted(accuracies, reverse=True)

    text = (tmp_path / "new/fast.toml").read_text()
    assert "# The door's camera" in text and 'path = "../net.onnx"  # trained in May' in text
    assert prep("run", tmp_path / "new/fast.toml", "--out", tmp_path / "out").status == 0
    speed = read_manifest(tmp_path / "out").speed
    assert speed.milliseconds == chosen["milliseconds"] <= 1000 / rate_of(segmenter(), 3)
    assert read_config(tmp_path / "new/fast.toml").target.min_fps == rate_of(segmenter(), 3)


def test_the_screen_and_the_page_show_the_frontier(plan, tmp_path):
    hostile = tmp_path / "<b>[red].toml"
    done = plan(segmenter("relu"), 2.5, "-o", hostile)
    assert done.status == 0 and len(done.out.splitlines()) < 36
    assert re.search(r"128x128 +none +[\d.]+ ms \([\d.]+ to [\d.]+\) +\d+ +100.0% +float", done.out)
    assert "uint8, chosen" in done.out and "Host" in done.out and "Relus" not in done.out
    page = hostile.with_suffix(".html").read_text()
    assert page.count('<circle class="chosen"') == 1 and page.count('<circle class="best"') > 1
    assert "&lt;b&gt;[red].toml" in page and "<b>[red]" not in page


def test_a_finalist_that_misses_the_rate_after_tuning_is_not_chosen(plan, monkeypatch):
    monkeypatch.setattr(finalists.Finals, "_share_for", lambda *_: 0)
    found, chosen = chosen_by(plan(segmenter(), 3, "--json"))
    rate = rate_of(segmenter(), 3)
    assert found["finalists"][0]["frames_per_second"] < rate <= chosen["frames_per_second"]


def test_the_host_takes_over_the_resize_and_the_slow_ending(plan, tmp_path):
    model = segmenter("relu", "e = Conv(d, wy) y = Sigmoid(e)")
    camera = "[camera]\nheight = 360  # from the data sheet\nwidth = 720\n"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("pipeline.commands.plan.points.host_milliseconds", lambda *_: 0)
        found, chosen = chosen_by(plan(model, 1.2, "--json", config=CONFIG + camera))
    assert chosen["fits_on_host"] and chosen["cuts_fast"]
    text = (tmp_path / found["config"]).read_text()
    assert "camera.height = 360  # from the data sheet" in text and not tomllib.loads(text)["camera"]

    # A host that would then be slower than the frame rate keeps what it had.
    _, chosen = chosen_by(plan(model, 1.2, "--json", "-o", tmp_path / "other.toml"))
    assert not chosen["cuts_fast"]


def test_time_to_spare_goes_to_layers_in_int16(plan, prep, tmp_path):
    model, config = segmenter("relu", gains=np.float32(60) ** (np.arange(16) == 0)), CONFIG + "tune = false\n"
    found, chosen = chosen_by(plan(model, 0.1, "--json", config=config))
    assert chosen["int16_layers"] and chosen["accuracy"] > found["finalists"][0]["accuracy"] + 0.01
    assert prep("run", found["config"], "--out", tmp_path / "out").status == 0
    assert read_manifest(tmp_path / "out").speed.milliseconds == chosen["milliseconds"]

    other = "--json", "-o", tmp_path / "other.toml"
    assert not chosen_by(plan(model, 0.1, *other, config=config + 'routes = ["tflite"]'))[1]["int16_layers"]


@pytest.mark.parametrize("can_shrink", [True, False])
def test_a_rate_out_of_reach_gets_what_the_model_can_reach_and_why(plan, tmp_path, can_shrink):
    model = segmenter("relu")
    if not can_shrink:
        model = segmenter("relu", "e = Conv(d, wy) y = MatMul(e, rows)", rows=np.eye(SIDE, dtype=np.float32))
    done = plan(model, 1000, "-o", tmp_path / "never.toml")
    assert done.status == 1 and (tmp_path / "never.html").exists() and not (tmp_path / "never.toml").exists()
    assert "out of reach" in done.err and "no SiLUs" in done.err
    assert ("does not run at a smaller size" in done.err) is not can_shrink
    reached = float(re.search(r"can reach ([\d.]+)", done.err)[1])
    assert plan(model, 0.99 * reached / rate_of(model), "-o", tmp_path / "never.toml").status == 0


@pytest.mark.parametrize(
    ("config", "arguments", "named"),
    [
        (CONFIG.replace('task = "segment"', ""), [], "outputs.task"),
        (CONFIG.partition("[target]")[0], [], "target"),
        (CONFIG + "speed = 3", [], "target.speed"),
        (CONFIG, ["-o", "door.toml"], "is the config that was given"),
        (CONFIG, ["-o", "net.onnx"], "exists already"),
        (CONFIG, ["-o", "mine.toml"], "no plan wrote it"),
        (CONFIG, ["-o", "page.html"], "ends in .toml"),
        (CONFIG, ["--labels", "pictures"], "--labels"),
        (CONFIG, ["--fps", "0"], "no frame rate"),
        (CONFIG, ["--fps", "nan"], "no frame rate"),
    ],
    ids=lambda value: value if len(value) < 30 and isinstance(value, str) else "",
)
def test_bad_input_is_refused_and_nothing_is_written(plan, tmp_path, monkeypatch, config, arguments, named):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.html").write_text("my own")
    done = plan(segmenter(), 2, *arguments, config=config)
    assert done.status == 2 and named in done.err
    assert {path.name for path in tmp_path.iterdir()} == {"door.toml", "net.onnx", "pictures", "mine.html"}
    assert (tmp_path / "mine.html").read_text() == "my own"
