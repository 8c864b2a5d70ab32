import functools
import itertools
import os

import pytest

from tests.host.bench import Bench
from tests.host.stacks import AARCH64_PYTHON, KHADAS_FILES, Khadas, khadas_files

PACKAGES = khadas_files("*.deb")
KSNN_PAIRS = list(itertools.product(khadas_files("ksnn*.whl"), khadas_files("libnn_*.so")))


@pytest.fixture(params=["c-nnsdk", "python-ksnn"])
def bench(request, stand_ins, tmp_path):
    """Sets up the host code in `tmp_path`, once in each language."""
    return functools.partial(Bench, tmp_path, stand_ins.stack(request.param))


@pytest.fixture(scope="session")
def khadas(tmp_path_factory):
    """Unpacks one of Khadas's packages."""
    if not (PACKAGES and os.environ.get(AARCH64_PYTHON)):
        pytest.skip(
            f"needs Khadas's libraries: {KHADAS_FILES} and {AARCH64_PYTHON}, as docs/host-code.md says"
        )
    return functools.cache(lambda package: Khadas(package, tmp_path_factory.mktemp("khadas")))


@pytest.fixture(params=PACKAGES or ["none"])
def package(request, khadas):
    return khadas(request.param)


@pytest.fixture(
    params=[
        *("c-nnsdk", "python-ksnn", "c-openvx"),
        pytest.param("python-openvx", marks=pytest.mark.slow),
        *((back_end, name) for back_end in ("nnsdk", "openvx") for name in PACKAGES or ["none"]),
        *(("ksnn", *pair) for pair in KSNN_PAIRS or [("none",)]),
    ],
    ids=lambda param: param if isinstance(param, str) else "-".join(("real", *param)),
)
def stack(request):
    """Each back end over its stand-in, and over each of Khadas's real libraries. KSNN gets the last package."""
    if isinstance(request.param, str):
        return request.getfixturevalue("stand_ins").stack(request.param)
    khadas, (back_end, *files) = request.getfixturevalue("khadas"), request.param
    if back_end != "ksnn":
        return getattr(khadas(*files), back_end)
    if not KSNN_PAIRS:
        pytest.skip(f"needs a KSNN wheel and a libnn_*.so in {KHADAS_FILES}")
    return functools.partial(khadas(PACKAGES[-1]).ksnn, *files)
