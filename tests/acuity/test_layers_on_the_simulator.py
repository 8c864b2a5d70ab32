"""The vendor's simulator against prep's simulation, one layer at a time, so that no layer inherits any drift."""

import json

import numpy as np
import onnx
import pytest

from pipeline.acuitylite import worker
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import opened
from pipeline.board import readers
from pipeline.board.reference import read_case
from pipeline.cli.commands import run
from pipeline.graph.ports import written
from pipeline.graph.runtime import Session
from pipeline.quantize.network import Network
from pipeline.quantize.observe import Ranges
from pipeline.quantize.simulate import part_simulation
from tests.acuity.runs import few_pictures
from tests.support import ROOT

pytestmark = [pytest.mark.acuity, pytest.mark.acuity_in_ci, pytest.mark.usefixtures("acuity")]
SAMPLE = ROOT / "configs/sample/yolox_shapes.onnx"


def prepared_with(tmp_path, cut):
    config = tmp_path / "sample.toml"
    config.write_text(
        f'[input]\nheight = 96\nwidth = 128\n[preprocess]\ncolor = "bgr"\n[outputs]\ncut = {json.dumps(cut)}\n'
        '[calibration]\ncount = 4\n[target]\nboard = "vim3"\ntune = false'
    )
    run(config, SAMPLE, few_pictures(tmp_path), tmp_path / "out")
    return read_prepared(tmp_path / "out"), Network(onnx.load(tmp_path / "out/model.onnx"))


def test_each_layer_of_the_sample_is_within_one_level_given_its_own_inputs(tmp_path):
    """The simulator dumps only outputs, so every tensor that the NPU stores is made one."""
    original = written(onnx.load(SAMPLE).graph)
    stored = [name for name in prepared_with(tmp_path, "auto")[1].stored if name in original]
    prepared, network = prepared_with(tmp_path, stored)
    case = read_case(prepared.folder, prepared.manifest)
    with opened(prepared, worker.interpreter(), tmp_path / "work/acuitylite", 1200) as toolchain:
        toolchain.import_model()
        toolchain.quantize()
        toolchain.compile()
        header = readers.read(toolchain.folder / "model.nb")
        dumps, _ = toolchain.simulate(case.stored.tobytes())

    encodings = dict(zip(network.outputs, (tensor.encoding for tensor in header.outputs), strict=True))
    values = {}
    for index, (name, encoding) in enumerate(encodings.items()):
        (file,) = dumps.glob(f"output{index}_*.dat")
        values[name] = encoding.dequantize(np.fromfile(file, np.uint8)).reshape(network.shapes[name])
    ends = {
        name: tuple(step * encoding.scale for step in encoding.steps) for name, encoding in encodings.items()
    }

    def levels_off(layer):
        model = part_simulation(network, [layer], Ranges("uint8", ends))
        expected = Session(model, layer.outputs)(values)[layer.name]
        return round(float(np.abs(values[layer.name] - expected).max() / encodings[layer.name].scale), 2)

    layers = [layer for layer in network.layers if values.keys() >= {layer.name, *layer.inputs}]
    off = {layer.name: levels_off(layer) for layer in layers}
    assert len(layers) > 70 and {name: levels for name, levels in off.items() if levels > 1} == {}

    last = network.weighted[-1]
    network.constants[last.operands[1]] = network.constants[last.operands[1]] * np.float32(1.05)
    assert levels_off(last) > 1
