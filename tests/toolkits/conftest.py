import pytest

from tests.toolkits.folders import install_stand_ins


@pytest.fixture
def toolkit(tmp_path):
    """Stand-ins for Khadas's converters, which cannot be installed."""
    return install_stand_ins(tmp_path / "the sdk")


@pytest.fixture
def out(tmp_path):
    return tmp_path / "it's $(out) 模型"
