"""`target.routes`, and what the manifest says of each route."""

import pytest

from pipeline.output.manifest import read_manifest
from pipeline.quantize import tuner
from tests.quantize.nets import uneven
from tests.support import write_pictures

CONFIG = '[preprocess]\ncolor = "rgb"\ndivide_by = 255\n[calibration]\nimages = "pictures"\n[target]\nboard = "vim3"\n'
FILES = {"pegasus": "pegasus", "legacy": "legacy", "tflite": "model.tflite", "ksnn": "ksnn"}


@pytest.fixture
def run(run_config, tmp_path):
    write_pictures(tmp_path / "pictures", 8)
    return lambda more="", *flags: run_config(uneven("relu"), f"{CONFIG}tune = true\n{more}", *flags)


def test_the_manifest_says_what_each_route_converts(run, tmp_path):
    assert run().status == 0
    manifest = read_manifest(out := tmp_path / "out")
    accuracy = manifest.accuracy
    assert [(name, *vars(route).values()) for name, route in manifest.routes.items()] == [
        ("pegasus", "model.tuned.onnx", "ranges.json", accuracy.tuned),
        ("legacy", "model.tuned.onnx", "ranges.json", accuracy.tuned),
        ("tflite", "model.tflite", None, accuracy.tflite),
        ("ksnn", "ksnn/model.onnx", None, accuracy.tuned_without_ranges),
    ]
    assert all((out / route.model).is_file() for route in manifest.routes.values())


@pytest.mark.parametrize("route", FILES)
def test_only_the_chosen_route_is_written_and_named(route, run, tmp_path, monkeypatch):
    if route != "ksnn":
        monkeypatch.setattr(tuner, "variant_for", None)
    finished = run(f'routes = ["{route}"]', "--verbose")
    assert finished.status == 0 and list(read_manifest(tmp_path / "out").routes) == [route]
    assert [name for name, file in FILES.items() if (tmp_path / "out" / file).exists()] == [route]
    assert [name for name in FILES if f"{name}/convert.sh" in finished.out] == [route] * (route != "tflite")


def test_a_route_that_cannot_work_is_not_tuned_for(run, tmp_path, monkeypatch):
    monkeypatch.setattr(tuner, "variant_for", None)
    finished = run('[camera]\nlayout = "nhwc"')
    assert "pegasus and tflite; not legacy or ksnn (its converter takes no NHWC input)" in finished.out
    assert not (tmp_path / "out/ksnn").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('routes = ["pegasos"]', 'target.routes: a vim3 has no route "pegasos"; the nearest is "pegasus"'),
        ("routes = []", "target.routes"),
        (
            'routes = ["tflite"]\nquantization = "int8"',
            "target.routes: tflite cannot work, since it holds only uint8",
        ),
    ],
)
def test_a_bad_list_is_refused(keys, message, run, tmp_path):
    finished = run(keys)
    assert finished.status == 2 and message in finished.err and not (tmp_path / "out").exists()
