"""The output folder is replaced whole or not at all, and nothing of the user's is lost."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from pipeline.commands import staged
from pipeline.errors import CheckFailed
from pipeline.output import staging
from pipeline.output.folder import hashes
from pipeline.output.manifest import read_manifest
from pipeline.output.staging import workspace
from tests.support import ROOT, small_net, write_pictures

WHOLE = (
    '[preprocess]\ncolor = "bgr"\n[calibration]\nimages = "pictures"\n[target]\nboard = "vim3"\ntune = true'
)


@pytest.fixture
def good(run_config, tmp_path):
    assert run_config(small_net()).status == 0
    return hashes(tmp_path / "out")


def beside(tmp_path):
    return sorted(path.name for path in tmp_path.iterdir() if path.is_dir())


def test_a_second_run_replaces_the_first(run_config, tmp_path, good):
    assert run_config(small_net(9, 9)).status == 0
    assert read_manifest(tmp_path / "out").inputs[0].shape == (1, 3, 9, 9)
    assert beside(tmp_path) == ["out"]


@pytest.mark.parametrize("name", ["stages/model.nb", "model.onnx"])
def test_a_folder_with_the_users_work_is_kept_under_a_number(run_config, tmp_path, good, name):
    for number in (1, 2):
        (tmp_path / "out" / name).write_text(f"hour {number}")
        assert f"out.{number}" in run_config(small_net()).out
    assert [(tmp_path / f"out.{number}" / name).read_text() for number in (1, 2)] == ["hour 1", "hour 2"]
    assert hashes(tmp_path / "out") == good


@pytest.mark.parametrize("name", ["thesis.txt", "manifest.json"])
def test_a_strangers_folder_is_not_replaced(run_config, tmp_path, name):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / name).write_text('{"format": 1}')
    assert run_config(small_net()).status == 2
    assert [path.name for path in (tmp_path / "out").iterdir()] == [name]


def test_a_folder_that_holds_an_input_is_not_replaced(run_config, tmp_path, good):
    result = run_config(small_net(), "", "--model", tmp_path / "out/model.onnx")
    assert result.status == 2 and "holds this run's input" in result.err
    assert hashes(tmp_path / "out") == good


@pytest.mark.parametrize(
    ("fault", "status", "folders"),
    [
        (CheckFailed("planted"), 1, ["out", "out.failed"]),
        (OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), 2, ["out"]),
        (KeyboardInterrupt(), 130, ["out"]),
    ],
)
def test_a_run_that_stops_leaves_the_good_folder(
    run_config, tmp_path, good, monkeypatch, fault, status, folders
):
    def stop(*_):
        raise fault

    with monkeypatch.context() as patch:
        patch.setattr(staged, "describe", stop)
        for _ in range(2):
            assert run_config(small_net(9, 9)).status == status
    assert hashes(tmp_path / "out") == good and beside(tmp_path) == folders
    assert run_config(small_net()).status == 0 and beside(tmp_path) == ["out"]


def test_a_kill_leaves_the_good_folder_and_the_next_run_tidies_up(run_config, tmp_path, good):
    code = "import os; from pipeline import cli; from pipeline.commands import staged; "
    code += "staged.describe = lambda *_: os.kill(os.getpid(), 9); cli.main()"
    command = [sys.executable, "-c", code, "run", tmp_path / "net.toml", "--out", tmp_path / "out"]
    assert subprocess.run(command, cwd=ROOT, capture_output=True).returncode == -signal.SIGKILL
    assert hashes(tmp_path / "out") == good and len(beside(tmp_path)) == 2
    assert run_config(small_net()).status == 0 and beside(tmp_path) == ["out"]


def test_a_swap_that_fails_puts_the_old_folder_back(run_config, tmp_path, good, monkeypatch):
    rename = Path.rename

    def failing(source, target):
        if source.name == "new":
            raise OSError(errno.ENOSPC, "No space left on device")
        return rename(source, target)

    monkeypatch.setattr(Path, "rename", failing)
    assert run_config(small_net(9, 9)).status == 2
    assert hashes(tmp_path / "out") == good and beside(tmp_path) == ["out"]


def test_a_second_run_at_once_is_refused(run_config, tmp_path, good):
    with workspace(tmp_path / "out") as first:
        (first / "half").write_text("written")
        result = run_config(small_net(9, 9))
        assert result.status == 2 and "another prep" in result.err
        assert (first / "half").exists()
    assert hashes(tmp_path / "out") == good


def test_the_same_inputs_give_the_same_bytes_in_another_process(run_config, tmp_path):
    write_pictures(tmp_path / "pictures", 6)
    assert run_config(small_net(), WHOLE).status == 0
    first = hashes(tmp_path / "out")
    assert read_manifest(tmp_path / "out").files == {k: v for k, v in first.items() if k != "manifest.json"}
    command = [sys.executable, "-m", "pipeline", "run", tmp_path / "net.toml", "--out", tmp_path / "out"]
    subprocess.run(command, cwd=ROOT, check=True, capture_output=True)
    assert hashes(tmp_path / "out") == first


def test_a_manifest_from_a_later_prep_is_not_guessed_at(prep, tmp_path, good):
    path = tmp_path / "out/manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))
    (tmp_path / "board.log").write_text("the input[0] sizes_of_dim:12,8,3,1")
    result = prep("board", "dims", tmp_path / "out", tmp_path / "board.log")
    assert result.status == 2 and "upgrade prep" in result.err


def test_a_read_only_subfolder_does_not_block_later_runs():
    """Root may write anywhere, so it takes the part of a user who may not."""
    with ExitStack() as stack:
        if os.geteuid() == 0:
            os.seteuid(65534)
            stack.callback(os.seteuid, 0)
        place = Path(stack.enter_context(tempfile.TemporaryDirectory()), "out")
        for text in "abc":
            with staging.workspace(place) as built:
                (built / "inner").mkdir()
                (built / "inner/file").write_text(text)
                staging.swap_in(built, place)
            for folder in (place / "inner", place):
                folder.chmod(0o500)
        assert (place / "inner/file").read_text() == "c" and os.listdir(place.parent) == ["out"]
