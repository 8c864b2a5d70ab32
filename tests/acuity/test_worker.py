"""`prep convert` without a working acuitylite: refusals, and a stand-in that fails in each way."""

import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from pipeline.acuitylite.worker import NEW, OLD


@pytest.fixture
def pids(tmp_path, monkeypatch):
    """Installs the stand-in, and gives the file that will hold its own and its child's process ids."""
    (package := tmp_path / "site/acuitylib").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "VERSION").write_text("0.0\n")
    shutil.copyfile(Path(__file__).parent / "stand_in_acuity.py", package / "vsi_nn.py")
    monkeypatch.setenv("PYTHONPATH", str(package.parent))
    monkeypatch.setenv(NEW, sys.executable)
    monkeypatch.setenv("PIDS", str(tmp_path / "pids"))
    return tmp_path / "pids"


def eventually(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def all_gone(pids):
    def running(pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
        except OSError:
            return False

    return not any(map(running, pids.read_text().split()))


@pytest.mark.parametrize(
    ("python", "finding"),
    [("", "is not set"), ("/nowhere/python", "is not a program"), (sys.executable, "No module named")],
)
def test_without_acuitylite_it_says_how_to_get_it(prep, folder, monkeypatch, python, finding):
    monkeypatch.setenv(NEW, python)
    before = sorted(folder.iterdir())
    done = prep("convert", folder)
    assert done.status == 2
    assert all(words in done.err for words in (NEW, finding, "scripts/make_acuity_env.sh"))
    assert sorted(folder.iterdir()) == before


def _edit_manifest(folder, **changes):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("damage", "flags", "finding"),
    [
        (lambda at: _edit_manifest(at, target={"board": "vim4"}), [], "adla/convert.sh"),
        (lambda at: _edit_manifest(at, calibration=None), [], "without [target] or [calibration]"),
        (lambda at: (at / "manifest.json").unlink(), [], "holds no manifest.json"),
        (lambda at: (at / "model.onnx").write_text("?"), [], "model.onnx"),
        (lambda at: (at / "model.sim.onnx").unlink(), [], "model.sim.onnx"),
        (lambda at: (at / "calibration/dataset.txt").write_text("\n"), [], "is empty"),
        (lambda at: (at / "calibration/dataset.txt").write_text("a.png"), [], '"a.png", which is missing'),
        (lambda at: (at / "board/input0.bin").write_text("?"), ["--simulate"], "input0.bin"),
        (lambda at: None, ["--simulate", "--no-compile"], "leave out --no-compile"),
        (lambda at: None, ["--hybrid"], "no layers that int16 would help"),
        (lambda at: None, ["--also-old"], f"{OLD} is not set"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_imported(
    prep, folder, pids, monkeypatch, damage, flags, finding
):
    monkeypatch.delenv(OLD, raising=False)
    damage(folder)
    done = prep("convert", folder, *flags)
    assert (done.status, pids.exists()) == (2, False)
    assert finding in done.err


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raises", "ValueError: no rule for Foo"),
        ("exits", "Not match tensor Foo_7:out0"),
        ("dies", "ended by SIGKILL; free(): invalid pointer"),
    ],
)
def test_a_failure_gives_its_cause_and_the_log_and_keeps_the_last_result(
    prep, folder, pids, monkeypatch, fault, cause
):
    monkeypatch.setenv("FAULT", fault)
    (folder / "acuitylite").mkdir()
    (folder / "acuitylite/model.nb").write_text("earlier")
    done = prep("convert", folder)
    assert done.status == 1
    assert "failed while importing model.onnx: " in done.err
    assert cause in done.err
    assert "chatter" not in done.out + done.err
    assert str(folder / "acuitylite.failed/convert.log") in done.err
    assert "chatter" in (folder / "acuitylite.failed/convert.log").read_text()
    assert [path.read_text() for path in (folder / "acuitylite").iterdir()] == ["earlier"]
    eventually(lambda: all_gone(pids))


def test_the_time_limit_ends_it(prep, folder, pids, monkeypatch):
    monkeypatch.setenv("FAULT", "hangs")
    done = prep("convert", folder, "--time-limit", 1)
    assert done.status == 1
    assert "time limit of 1 s" in done.err
    eventually(lambda: not pids.exists() or all_gone(pids))


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_child_outlives_prep(folder, pids, monkeypatch, how):
    monkeypatch.setenv("FAULT", "hangs")
    with subprocess.Popen(
        [sys.executable, "-m", "pipeline", "convert", folder],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # background jobs ignore it
    ) as process:
        eventually(pids.exists)
        process.send_signal(how)
        assert b"Traceback" not in process.communicate()[1]
    eventually(lambda: all_gone(pids))
    assert not (folder / "acuitylite").exists()
