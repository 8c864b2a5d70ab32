"""The lowered cases in the real importers, and in the checker of onnx 1.6.0."""

import json
import os
import subprocess

import numpy as np
import onnx
import pytest

from pipeline.acuitylite import worker
from pipeline.stages.lower.stage import lower
from tests.stages.lower.test_rules import CASES
from tests.support import noise_for, outputs_of

pytestmark = pytest.mark.acuity

BY_NAME = {example.name: example for example in CASES}


def _python(variable):
    if not os.environ.get(variable):
        pytest.skip(f"needs {variable}; see scripts/make_acuity_env.sh")
    return worker.interpreter(variable)


@pytest.fixture(scope="module", params=[worker.OLD, worker.NEW])
def importer(request, tmp_path_factory):
    """One interpreter for all cases: the worker, and the folder that it works in."""
    folder = tmp_path_factory.mktemp("importer")
    with worker.started(_python(request.param), folder, time_limit=3600) as ask:
        ask("start")
        yield ask, folder


def _load(importer, model):
    """Imports a model and points Acuity at one input. Gives the input layer's id."""
    ask, folder = importer
    onnx.save(model, folder / "model.onnx")
    np.save(folder / "x.npy", x := noise_for(model)["x"])
    (folder / "dataset.txt").write_text("x.npy\n")
    ask("import_onnx", model="model.onnx")
    layers = json.loads((folder / "model.json").read_bytes())["Layers"]
    (lid,) = (name for name, layer in layers.items() if layer["op"] == "input")
    port = {"lid": lid, "category": "undefined", "dtype": "float32", "layout": "nchw", "shape": x.shape}
    database = {
        "path": "dataset.txt",
        "type": "TEXT",
        "ports": [port | {"preprocess": {"reverse_channel": False}}],
    }
    (folder / "model_inputmeta.yml").write_text(json.dumps({"input_meta": {"databases": [database]}}))
    return lid


def _agrees(importer, model):
    _load(importer, model)
    ((_, file),) = importer[0]("infer", quantized=False, pictures=1)
    got, (wanted,) = np.load(file), outputs_of(model, noise_for(model))
    return got.shape == wanted.shape and np.allclose(got, wanted, rtol=1e-3, atol=2e-4)


@pytest.mark.parametrize("name", BY_NAME)
def test_the_importer_computes_the_same(importer, name):
    assert _agrees(importer, lower(BY_NAME[name].model())[0])


@pytest.mark.parametrize(
    "name", ["conv-same-lower", "pad-max-pool", "conv-add-row", "like-a-gelu", "prelu-row"]
)
def test_without_lowering_it_is_wrong_in_silence(importer, name):
    assert not _agrees(importer, BY_NAME[name].model())


@pytest.mark.parametrize("name", [name for name in BY_NAME if name.startswith("affine-")])
def test_a_mul_and_an_add_keep_their_gain(importer, name):
    """Left to the importer, the gain is 5e-5 too small, which the test of all cases would let pass."""
    _load(importer, model := lower(BY_NAME[name].model())[0])
    ((_, file),) = importer[0]("infer", quantized=False, pictures=1)
    (wanted,) = outputs_of(model, noise_for(model))
    assert np.abs(np.load(file) - wanted).max() < 3e-6 * np.abs(wanted).max()


def test_the_input_is_quantized_only_after_lowering(importer):
    ask, folder = importer
    model = BY_NAME["input-sub"].model()
    quantized = []
    for candidate in (model, lower(model)[0]):
        lid = _load(importer, candidate)
        ask("quantize", quantizer="asymmetric_affine", qtype="uint8", pictures=1, hybrid=False)
        quantized.append(f"@{lid}:out0" in (folder / "model.quantize").read_text())
    assert quantized == [False, True]


def test_onnx_1_6_accepts_every_lowered_case(tmp_path):
    python = _python("PREP_ONNX16_PYTHON")
    for name, example in BY_NAME.items():
        onnx.save(lower(example.model())[0], tmp_path / name)
    onnx.save(BY_NAME["hard-swish"].model(), tmp_path / "not-lowered")
    script = """if True:
        import onnx, os
        assert onnx.__version__ == "1.6.0"
        for name in os.listdir():
            try:
                onnx.checker.check_model(onnx.load(name))
            except onnx.checker.ValidationError:
                print(name)"""
    done = subprocess.run(
        [python.path, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == ["not-lowered"]
