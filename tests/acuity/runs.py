"""Real runs of `prep run`, as the input of `prep convert`."""

import os
import subprocess
from pathlib import Path

import onnx
import pytest

from pipeline.cli.commands import run
from tests.support import ROOT, build, random

PICTURES = ROOT / "calibration/images"
SIMULATOR_ONLY = "acuitylite/simulator/simulator_only.nb"


def needs(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs {variable}; scripts/make_acuity_env.sh builds the environment")
    return os.environ[variable]


def unpack_simulator(acuity, place, monkeypatch):
    """Does what docs/host-code.md tells users to, and returns the folder for the Makefile's OPENVX."""
    archive = Path(acuity).parent.parent / "lib/python3.10/site-packages/acuitylib/vsi_sdk.tar.gz"
    subprocess.run(["tar", "xzf", archive, "-C", place], check=True)
    monkeypatch.setenv("VSIMULATOR_CONFIG", "VIPNANOQI_PID0X88")
    return place / "vsi_sdk/prebuilt-sdk/x86_64_linux"


def few_pictures(place):
    """Lists the sample's first 16 pictures, for runs in which the weight of the evidence does not matter."""
    (listing := place / "few_pictures.txt").write_text("\n".join(map(str, sorted(PICTURES.iterdir())[:16])))
    return listing


def run_sample(out):
    """Runs the shipped config on those few pictures."""
    run(ROOT / "configs/yolox_vim3.toml", images=few_pictures(out.parent), out=out)


def prepare(place, model, sections, images=None, count=4, target="tune = false", crops_by=None, board="vim3"):
    images = images or few_pictures(place)
    config = place / "config.toml"
    cropping = f'crops_by = "{crops_by}"' if crops_by else ""
    config.write_text(
        f'[model]\npath = "{model}"\n{sections}\n[calibration]\nimages = "{images}"\ncount = {count}\n'
        f'{cropping}\n[target]\nboard = "{board}"\n{target}'
    )
    run(config, out=place / "out")
    return place / "out"


def prepare_small(place, sections='[preprocess]\ncolor = "bgr"\ndivide_by = 255', channels=3, **settings):
    model = build(
        f"""small (float[1,{channels},16,24] x) => (float[1,5,8,12] y, float[1,4,16,24] inner) {{
            first = Conv<pads=[1,1,1,1]>(x, w1, b1)
            inner = Relu(first)
            y = Conv<strides=[2,2]>(inner, w2)
        }}""",
        w1=random(4, channels, 3, 3, seed=1),
        b1=random(4),
        w2=random(5, 4, 2, 2),
    )
    onnx.save(model, place / "small.onnx")
    return prepare(place, place / "small.onnx", sections, **settings)
