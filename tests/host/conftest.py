import shutil
import subprocess
from pathlib import Path

import pytest

import pipeline.host
from tests.host.bench import GCC, STAND_INS, Bench


@pytest.fixture(scope="session")
def objects(tmp_path_factory):
    """The general C files and the stand-in for nnsdk, compiled with every warning and the sanitizers."""
    if not shutil.which("gcc"):
        pytest.skip("needs gcc")
    folder = tmp_path_factory.mktemp("objects")
    sources = [*(Path(pipeline.host.__file__).parent / "c").glob("*.c"), STAND_INS / "nnsdk.c"]
    subprocess.run([*GCC, "-c", *sources], cwd=folder, check=True)
    return sorted(folder.glob("*.o"))


@pytest.fixture(params=["c", "python"])
def bench(request, tmp_path):
    """Sets up the host code in `tmp_path`, once in each language."""
    objects = request.getfixturevalue("objects") if request.param == "c" else []
    return lambda *stored: Bench(tmp_path, request.param, objects, *stored)
