"""What `--simulate` makes of the simulator's two runs. The worker is a stand-in."""

from pathlib import Path

import pytest

from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import Toolchain
from pipeline.errors import CheckFailed

RIGHT, MISREAD, STOPPED = (b"right", None), (b"wrong", None), (b"right", "an MMU exception")


class Worker:
    """`runs` gives for each .nb its dump, and why it stops."""

    def __init__(self, temporary, runs):
        self.temporary, self.runs = temporary, runs

    def __call__(self, request, **arguments):
        if request != "simulate":
            return {"version": "0.0", "complete": True}
        dump, fault = self.runs[Path(arguments["network"]).name]
        Path(arguments["folder"], "output0_1.dat").write_bytes(dump)
        return fault


def simulate(small, place, simulator_only, model):
    worker = Worker(place, {"simulator_only.nb": simulator_only, "model.nb": model})
    return Toolchain(read_prepared(small), place, None, worker).simulate(b"input")


@pytest.mark.parametrize(("model", "ran"), [(RIGHT, True), (MISREAD, False), (STOPPED, False)])
def test_model_nb_is_said_to_have_run_only_if_it_gave_the_same_dumps(small, tmp_path, model, ran):
    dumps, ran_nb = simulate(small, tmp_path, RIGHT, model)
    assert ran_nb == ran
    assert (dumps / "output0_1.dat").read_bytes() == b"right"


def test_a_network_that_stops_the_simulator_fails(small, tmp_path):
    with pytest.raises(CheckFailed, match=r"stopped simulator/simulator_only\.nb with an MMU exception"):
        simulate(small, tmp_path, STOPPED, RIGHT)
