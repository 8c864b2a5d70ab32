"""prep rounds, fits and times a model's layers as the toolkit imports them: no more of them, and no fewer."""

import json
import re

import onnx
import pytest

from pipeline.acuitylite import worker
from pipeline.graph.model_file import read_model
from pipeline.output.manifest import read_manifest
from pipeline.quantize.network import Network
from pipeline.routes.acuity.nodes import node_list
from pipeline.routes.acuity.standalone.write_ranges import INSERTED, Match, layer_of
from pipeline.stages.lower.stage import lower
from pipeline.targets import fusions
from pipeline.targets.absorb import absorb
from tests.acuity.runs import needs
from tests.stages.lower.fusable_cases import CASES
from tests.support import SHARED

pytestmark = pytest.mark.acuity

IN_CI = ("deit_tiny", "mobilenetv3_large", "ppocr_rec")
MODELS = sorted({path.stem for path in SHARED.glob("models/*.onnx")} | set(IN_CI))
MOVING = INSERTED | {"input", "concat", "split", "slice", "stridedslice", "squeeze", "gather", "pad", "tile"}


@pytest.fixture(scope="module", params=[pytest.param(worker.NEW, marks=pytest.mark.acuity_in_ci), worker.OLD])
def differences(request, tmp_path_factory):
    """Imports a lowered model, and lists the layers that compute values on only one side."""
    needs(request.param)
    folder = tmp_path_factory.mktemp("import")

    def compare(model):
        onnx.save(model, folder / "model.onnx")
        ask("import_onnx", model="model.onnx")
        layers = json.loads((folder / "model.json").read_bytes())["Layers"]
        match, network = Match(node_list(model), layers), Network(absorb(model))
        ours = {name: layer for layer in network.layers for name in (*layer.outputs, *layer.stored_inside)}
        known = {layer_of(port) for name, port in match.port.items() if name in ours}
        # 6.6.0 joins a sum of two Convs on import, under a name of its own, and 6.57.1 only when it quantizes.
        known.update(lid for lid in layers if re.fullmatch(r"Add_.*_\d+_conv_\d+", lid))
        for name, port in match.port.items():
            if name in ours and ours[name].op == "Conv" and layers[layer_of(port)]["op"] == "add":
                known.update(map(layer_of, layers[layer_of(port)]["inputs"]))
        theirs = [
            f"their {one['op']} {lid}"
            for lid, one in layers.items()
            if lid not in known and one["op"] not in MOVING
        ]
        rounding = (
            layer for layer in network.layers if layer.name in network.floats and not network.passes_on(layer)
        )
        return theirs + [f"our {layer.op} {layer.name}" for layer in rounding if layer.name not in match.port]

    with worker.started(worker.interpreter(request.param), folder, 3600) as ask:
        ask("start")
        yield compare


@pytest.mark.parametrize("example", CASES, ids=lambda example: example.name)
def test_each_spelling_of_a_fused_layer(differences, example):
    assert differences(lower(example.model())[0]) == []


def test_a_fusion_that_prep_does_not_know_shows(differences, monkeypatch):
    model = lower(next(example for example in CASES if "gelu" in example.name).model())[0]
    monkeypatch.setattr(fusions, "is_fused_gelu", lambda _: False)
    assert any(found.startswith("our Erf") for found in differences(model))


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model_by_inits_config(differences, shared, prep, tmp_path, request, name):
    if name not in IN_CI and "acuity_in_ci" in request.config.getoption("markexpr"):
        pytest.skip("CI has time for only a few")
    assert prep("init", shared / f"models/{name}.onnx", "-o", tmp_path / "model.toml").status == 0
    assert prep("run", tmp_path / "model.toml", "--out", tmp_path / "out").status == 0
    if not read_manifest(tmp_path / "out").target:
        pytest.skip("the toolkit cannot take this model")
    assert differences(read_model(tmp_path / "out/model.onnx")) == []
