import shutil

import pytest

from pipeline.acuitylite.worker import NEW
from tests.acuity.folders import install_stand_ins
from tests.acuity.runs import needs, prepare_small


@pytest.fixture
def toolkit(tmp_path):
    """Stand-ins for Khadas's converters, which cannot be installed."""
    return install_stand_ins(tmp_path / "the sdk")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's $(out) 模型"


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """The folder that `prep run` writes for a model of two Convs. Copy it before changing it."""
    return prepare_small(tmp_path_factory.mktemp("small"))


@pytest.fixture
def folder(small, out):
    return shutil.copytree(small, out)


@pytest.fixture
def acuity():
    return needs(NEW)
