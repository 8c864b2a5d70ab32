"""The twins that measure how far a correct NPU may stray, and the text that dumps come in."""

import pytest

from pipeline.board.dumps import read_dump
from pipeline.board.expectation import Simulation
from pipeline.board.reference import read_case
from pipeline.errors import Refused
from tests.board.folders import make_folder


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int16"])
def test_twins_round_differently_from_the_simulation(tmp_path, dtype):
    manifest = make_folder(tmp_path, 24, 40, dtype=dtype).manifest
    case = read_case(tmp_path, manifest)
    simulation = Simulation(tmp_path, manifest, case, None)
    allowances = simulation.allowances(case.stored, [output.values for output in simulation.outputs])
    for port, output, allowed in zip(manifest.outputs, simulation.outputs, allowances, strict=True):
        assert 0.1 * port.encoding.scale < allowed.drift < 0.1 * abs(output.values).max()


@pytest.mark.parametrize(
    "text", ["0,25\n-1,5\n", "0,25 -1,5 3", "0,25;-1,5;3", "0,25, -1,5, 2,0", "1,5e-03\r\n"]
)
def test_decimal_commas_are_refused_with_the_cause(tmp_path, text):
    (tmp_path / "out0.txt").write_text(text)
    with pytest.raises(Refused, match=r"out0\.txt.* decimal commas"):
        read_dump(tmp_path / "out0.txt")


@pytest.mark.parametrize("text", ["1,2,3,4", "1, 2, 3, 4", "1,\n2,\n3,\n4,\n", "1.0,2\n3,4", "[[1,2],[3,4]]"])
def test_commas_between_values_are_read(tmp_path, text):
    (tmp_path / "out0.csv").write_text(text)
    assert read_dump(tmp_path / "out0.csv").readings[0].tolist() == [1, 2, 3, 4]
