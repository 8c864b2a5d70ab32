"""The speed stage's forms in the real importers, compiler and simulator."""

import json
import os

import onnx
import pytest

from pipeline.acuitylite.worker import NEW, OLD
from pipeline.output.manifest import read_manifest
from tests.acuity.runs import needs, prepare
from tests.speed.networks import LETTERBOX, every_form

pytestmark = [pytest.mark.acuity, pytest.mark.acuity_in_ci]


def test_every_form_converts_and_the_compiler_counts_about_as_estimated(prep, tmp_path):
    needs(NEW)
    onnx.save(every_form(), tmp_path / "net.onnx")
    folder = prepare(tmp_path, tmp_path / "net.onnx", LETTERBOX, target="tune = true")
    done = prep("convert", folder, "--json", "--simulate", *["--also-old"] * (OLD in os.environ))
    assert done.status == 0, done.err
    result = json.loads(done.out)
    speed, nodes = result["speed"], onnx.load(folder / result["model"]).graph.node
    assert speed["source"] == "compiler"
    assert read_manifest(folder).speed.cycles == pytest.approx(speed["cycles"], rel=0.25)
    assert sum(layer["cycles"] for layer in speed["layers"]) == speed["cycles"]
    engines = {layer["name"]: layer["engine"] for layer in speed["layers"]}
    assert engines.keys() <= {node.name for node in nodes}
    assert {engines[node.name] for node in nodes if node.op_type == "Conv"} == {"NN"}
    assert (engines["five"], engines["nine"], engines["h"]) == ("TP", "TP", "TP")
