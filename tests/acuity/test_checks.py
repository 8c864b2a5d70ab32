"""Each check of `prep convert` against a planted fault. The toolchain is a stand-in on onnxruntime."""

from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.acuitylite.compiled import check_header
from pipeline.acuitylite.imported import check_import
from pipeline.acuitylite.layers import inner_tensors
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.quantized import check_quantized
from pipeline.acuitylite.simulator import Simulated, check_on_simulator
from pipeline.board.readers import ListedTensor, Listing
from pipeline.errors import CheckFailed
from pipeline.graph.runtime import Session
from pipeline.routes.acuity.nodes import node_list
from pipeline.routes.acuity.standalone.write_ranges import Match


class StandIn:
    """Computes with the folder's own models, which a test may damage first."""

    version = "0.0"

    def __init__(self, folder):
        self.prepared, self.folder = read_prepared(folder), folder
        self.model = onnx.load(folder / "model.onnx")
        self.imported = {False: onnx.load(folder / "model.onnx"), True: onnx.load(folder / "model.sim.onnx")}
        self.on_input = self.on_dump = lambda values: values

    def infer(self, pictures, *, quantized):
        inputs = [self.on_input(self.prepared.input(index)) for index in range(pictures)]
        return [[values, *Session(self.imported[quantized])({"x": values}).values()] for values in inputs]

    def run(self, values):
        return Session(self.imported[True])({"x": values})

    def match(self):
        nodes = node_list(self.model)
        layers = {f"{node['name']}_1": {"name": node["name"], "op": node["op"].lower()} for node in nodes}
        return Match(nodes, layers)

    def dump(self, *, quantized):
        tensors, files = inner_tensors(self.imported[quantized], self.prepared.input(0)), {}
        for name, port in self.match().port.items():
            if name in tensors:
                files[port] = self.folder / f"{len(files)}.npy"
                np.save(files[port], np.moveaxis(tensors[name], 1, -1))
        return files

    def simulate(self, stored):
        manifest = self.prepared.manifest
        values = np.frombuffer(stored, np.uint8).reshape(manifest.inputs[0].shape).astype(np.float32)
        for index, (port, got) in enumerate(zip(manifest.outputs, self.run(values).values(), strict=True)):
            self.on_dump(port.encoding.quantize(got)).tofile(self.folder / f"output{index}_1.dat")
        return self.folder, True


@pytest.fixture
def toolchain(folder):
    return StandIn(folder)


def header_of(manifest):
    tensors = [
        ListedTensor(side, index, "", port.shape, "uint8", port.encoding.scale, port.encoding.zero_point)
        for side, ports in (("input", manifest.inputs), ("output", manifest.outputs))
        for index, port in enumerate(ports)
    ]
    return Listing("nb", tuple(tensors), 0x88)


def set_pads(model, tensor, pads):
    (node,) = [
        node for node in model.graph.node if node.op_type == "Conv" and node.output[0].startswith(tensor)
    ]
    next(item for item in node.attribute if item.name == "pads").ints[:] = pads
    del model.graph.value_info[:]
    for output in model.graph.output:
        output.type.tensor_type.ClearField("shape")


def test_a_faithful_toolchain_passes(toolchain):
    header = header_of(toolchain.prepared.manifest)
    assert [check.difference for check in check_import(toolchain)] == [0, None, 0]
    measured = check_quantized(toolchain)[1]
    assert measured.acuitylite == measured.simulation
    assert check_header(toolchain.prepared, header)[1] == []
    assert check_on_simulator(toolchain, header)[1] == Simulated(ran_nb=True, levels=0)


def test_reversed_channels_in_the_input(toolchain):
    toolchain.on_input = lambda values: values[:, ::-1].copy()
    with pytest.raises(CheckFailed, match=r"built another input .* channels are reversed"):
        check_import(toolchain)


def test_padding_on_the_wrong_side_names_the_first_layer(toolchain):
    set_pads(toolchain.imported[False], "first", [2, 2, 0, 0])
    with pytest.raises(
        CheckFailed, match=r'in float: output .* first layer that differs is "first_1", from Conv'
    ):
        check_import(toolchain)


def test_a_lost_row_and_column_name_the_output_and_the_layer(toolchain):
    set_pads(toolchain.imported[False], "first", [1, 1, 0, 0])
    with pytest.raises(CheckFailed, match=r'"y" as 1x5x7x11, and it should be 1x5x8x12.* "first_1"'):
        check_import(toolchain)


def test_a_wrong_quantized_layer_is_named(toolchain):
    set_pads(toolchain.imported[True], "first", [2, 2, 0, 0])
    with pytest.raises(CheckFailed, match=r'worse than its simulation.* differs is "(first|inner)_1"'):
        check_quantized(toolchain)


@pytest.mark.parametrize(
    ("position", "changes", "finding"),
    [
        (None, {"chip": 0x10000020}, "chip 0x10000020 .*, not 0x88"),
        (None, {"tensors": ()}, "0 output"),
        (1, {"shape": (1, 5, 12, 8)}, '"y" as 1x5x12x8'),
        (0, {"scale": 0.98}, "scale 0.98 and zero point 0"),
        (0, {"zero_point": 1}, "scale 1 and zero point 1"),
        (0, {"dtype": "float16"}, "as float16, not uint8"),
    ],
)
def test_a_wrong_header(toolchain, position, changes, finding):
    header = header_of(toolchain.prepared.manifest)
    if position is not None:
        tensors = list(header.tensors)
        tensors[position] = replace(tensors[position], **changes)
        changes = {"tensors": tuple(tensors)}
    with pytest.raises(CheckFailed, match=finding):
        check_header(toolchain.prepared, replace(header, **changes))


def test_an_encoding_other_than_the_simulation_s_is_a_warning(toolchain):
    header = header_of(toolchain.prepared.manifest)
    tensors = (*header.tensors[:2], replace(header.tensors[2], scale=7.0))
    (warning,) = check_header(toolchain.prepared, replace(header, tensors=tensors))[1]
    assert warning.startswith('"inner" has scale 7 ')


@pytest.mark.parametrize(
    ("fault", "finding"),
    [(np.zeros_like, "levels from Acuity's"), (lambda stored: stored[:, 1:], "wrote 384")],
)
def test_wrong_dumps_from_the_simulator(toolchain, fault, finding):
    toolchain.on_dump = fault
    with pytest.raises(CheckFailed, match=finding):
        check_on_simulator(toolchain, header_of(toolchain.prepared.manifest))


def test_a_few_values_that_drift_pass_and_the_check_says_how_far(toolchain):
    def one_value_moved(stored):
        stored.flat[0] = stored.flat[0] - 5 if stored.flat[0] >= 5 else stored.flat[0] + 5
        return stored

    toolchain.on_dump = one_value_moved
    check, simulated = check_on_simulator(toolchain, header_of(toolchain.prepared.manifest))
    assert simulated.levels == 5
    assert check.says.startswith("it drifts 5 levels")
    assert 0 < check.difference < check.tolerance
