import os
import shutil
import sys
from dataclasses import dataclass

import onnx
import pytest

from pipeline.cli import main
from tests.host.stacks import StandIns
from tests.support import SHARED


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")


def pytest_configure():
    # For the workers that pytest-xdist starts: each has one core, and spinning BLAS threads would starve the rest.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # The vendor's simulator clears all its memory at every start, which takes five seconds at its own size.
    os.environ.setdefault("VSIMULATOR_CONTIGUOUS_SIZE", str(512 << 20))
    os.environ["PREP_CACHE"] = "off"  # so that an earlier tuning never hides a planted fault
    os.environ["PREP_TRACEBACK"] = "1"  # so that no test takes a crash for a refusal


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "slow" in item.keywords and not config.getoption("--slow"):
            item.add_marker(pytest.mark.skip(reason="slow; pass --slow"))


@pytest.fixture(scope="session")
def shared():
    """The folder of real models, photos and vendor files."""
    if not SHARED.is_dir():
        pytest.skip("needs the real models and photos in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def stand_ins(tmp_path_factory):
    if not (shutil.which("gcc") and shutil.which("make")):
        pytest.skip("needs gcc and make")
    return StandIns(tmp_path_factory.mktemp("stand_ins"))


@dataclass
class Finished:
    status: int
    out: str
    err: str


@pytest.fixture
def prep(monkeypatch, capsys):
    """Runs the command line in this process: `prep("run", config, "--json")`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["prep", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Finished(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def run_config(prep, tmp_path):
    """Runs `prep run` on a model and the rest of a config, into tmp_path/out."""

    def run(model, sections="", *arguments):
        onnx.save(model, tmp_path / "net.onnx")
        (tmp_path / "net.toml").write_text(f'[model]\npath = "net.onnx"\n{sections}', encoding="utf-8")
        return prep("run", tmp_path / "net.toml", "--out", tmp_path / "out", *arguments)

    return run
