"""What `prep init`, `run` and `plan` do for each board."""

import json
import os
import re
import subprocess
import sys

import onnx
import pytest

from pipeline.output.manifest import read_manifest
from pipeline.routes.tflite import rules
from pipeline.targets.boards import BOARDS
from tests.boards.folders import network, run_for
from tests.support import ROOT

FILES = {"tflite": "model.tflite"} | {
    name: name for name in ("pegasus", "legacy", "ksnn", "stedgeai", "adla")
}
UNTIMED = [name for name, board in BOARDS.items() if not board.chip.has_times]


@pytest.mark.parametrize("name", BOARDS)
def test_a_board_gets_its_own_routes_and_figures(name, folder_of):
    board, folder = BOARDS[name], folder_of(name)
    manifest = read_manifest(folder)
    assert tuple(manifest.routes) == board.routes
    written = {route for route, file in FILES.items() if (folder / file).exists()}
    assert written == {*board.routes, *["tflite"] * (name == "vim4")}
    if name == "vim4":
        assert manifest.speed is None and "speed" not in [stage.name for stage in manifest.stages]
        return
    speed, vim3 = manifest.speed, read_manifest(folder_of("vim3")).speed
    assert speed.chip == board.chip.name and speed.cycles > 0
    assert name == "vim3" or (speed.cycles != vim3.cycles and speed.milliseconds != vim3.milliseconds)
    times = [speed.milliseconds_range, speed.frames_per_second]
    times += [one.milliseconds for one in (speed, *speed.layers, *speed.prices, *speed.advice)]
    assert {time is None for time in times} == {name in UNTIMED}
    page = (folder / "report.html").read_text()
    assert bool(re.search(r"\d ms\b", page)) == (name not in UNTIMED)


@pytest.mark.parametrize("name", [name for name, board in BOARDS.items() if board.vendor != "Khadas"])
def test_no_other_vendors_board_is_sent_to_khadas(name, folder_of):
    for file in ("report.html", "board/README.md", "board/c/Makefile"):
        assert not re.search("Khadas|KSNN|VIM3", (folder_of(name) / file).read_text()), file


def test_a_vim4_is_told_its_own_order_of_sizes(folder_of):
    folder = folder_of("vim4")
    manifest = read_manifest(folder)
    assert [port.sizes_of_dim for port in (*manifest.inputs, manifest.outputs[0])] == [
        (1, 24, 36, 3),
        (1, 8, 12, 4),
    ]
    for file in ("report.html", "board/README.md", "board/python/model.py"):
        assert not re.search("sizes_of_dim|reverse|prep convert|Mesa", (folder / file).read_text()), file


@pytest.mark.parametrize("name", ["vim4", "A733"])
def test_init_writes_a_config_that_runs_for_the_board(name, prep, tmp_path):
    onnx.save(network(), tmp_path / "net.onnx")
    config = tmp_path / "net.toml"
    assert prep("init", tmp_path / "net.onnx", "--board", name, "-o", config).status == 0
    assert f"for {BOARDS[name.lower()].called}." in config.read_text()
    done = prep("run", config, "--out", tmp_path / "out", "--json")
    assert json.loads(done.out)["target"]["board"] == name.lower()


def test_a_model_without_a_tflite_form_is_doubted_where_every_route_needs_one(tmp_path, monkeypatch):
    monkeypatch.delitem(rules.RULES, "Sigmoid")
    manifest = read_manifest(out := run_for("vim4", tmp_path))
    assert not manifest.routes and not (out / "adla").exists()
    assert any("Every route to a VIM4 needs it" in warning for warning in manifest.warnings)
    assert any(
        "none of these could be written" in doubt and "outputs.cut" in doubt for doubt in manifest.doubts
    )


def test_a_chip_is_the_same_key_of_the_cache_in_every_process():
    command = [sys.executable, "-c", "from pipeline.targets.boards import BOARDS; print(BOARDS)"]
    printed = {
        subprocess.check_output(command, cwd=ROOT, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"
    }
    assert len(printed) == 1


def test_init_lists_the_boards_for_an_unknown_one(prep, tmp_path):
    done = prep("init", tmp_path / "net.onnx", "--board", "vim5", "-o", tmp_path / "net.toml")
    assert (
        done.status == 2
        and "--board" in done.err
        and "stm32mp25" in done.err
        and not list(tmp_path.iterdir())
    )


@pytest.mark.parametrize(
    ("board", "key", "message"),
    [
        *(
            (name, "min_fps = 30", f'target.min_fps: prep predicts no time for the board "{name}"')
            for name in UNTIMED
        ),
        ("vim4", "silu_to_relu = 0.2", "cannot weigh this trade"),
        ("vim4", 'quantization = "int16"', "a vim4 has no int16"),
        ("a733", 'quantization = "int8"', "an a733 has no int8 on any of its routes; use uint8 or int16"),
        ("vim3", 'routes = ["adla"]', 'a vim3 has no route "adla"'),
        ("imx8mp", 'routes = ["pegasus"]', 'an imx8mp has no route "pegasus"'),
    ],
)
def test_what_a_board_lacks_is_refused_by_name(board, key, message, run_config):
    done = run_config(network(), f'[target]\nboard = "{board}"\n{key}')
    assert done.status == 2 and message in " ".join(done.err.split())


@pytest.mark.parametrize("name", UNTIMED)
def test_a_board_without_times_gets_no_plan_and_no_prediction(name, prep, folder_of, tmp_path):
    text = (ROOT / "configs/yolox_vim3.toml").read_text().replace('"vim3"', f'"{name}"')
    (config := tmp_path / "plan.toml").write_text(text)
    given = "--model", ROOT / "configs/sample/yolox_shapes.onnx", "--images", ROOT / "calibration/images"
    done = prep("plan", config, "--fps", 30, *given)
    assert done.status == 2 and f'no time for the board "{name}"' in done.err

    steps = "".join(f"time {step} 1.50 ms\n" for step in ("fitting", "NPU", "tail", "decoding"))
    (log := tmp_path / "times.log").write_text(steps)
    found = json.loads(prep("board", "time", folder_of(name), log, "--json").out)
    assert (found["total"], found["predicted"], found["finding"]) == (6, None, "no-prediction")
    assert "nothing to compare" in prep("board", "time", folder_of(name), log).out


def test_the_manuals_table_has_each_boards_routes_and_formats():
    rows = re.findall(
        r"^\| `(\w+)` \|[^|]*\|([^|]*)\|([^|]*)\|", (ROOT / "docs/boards.md").read_text(), re.MULTILINE
    )
    told = {
        name: (re.findall(r"`(\w+)`", routes), re.findall(r"u?int\d+", formats))
        for name, routes, formats in rows[: len(BOARDS)]
    }
    assert told == {
        name: (list(board.routes), list(board.chip.quantizations)) for name, board in BOARDS.items()
    }
