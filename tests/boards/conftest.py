import shutil
from functools import cache

import pytest

from tests.boards.folders import run_for


@pytest.fixture(scope="session")
def folder_of(tmp_path_factory):
    """Gives the folder that `prep run` writes for a board. Copy it before changing it."""
    return cache(lambda board: run_for(board, tmp_path_factory.mktemp(board)))


@pytest.fixture
def copy_of(folder_of, tmp_path):
    return lambda board: shutil.copytree(folder_of(board), tmp_path / "it's $(out) 模型")
