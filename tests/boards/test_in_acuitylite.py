"""Each chip in the real compiler and on its own simulator."""

import json

import pytest

from pipeline.acuitylite.worker import NEW
from pipeline.targets.boards import BOARDS
from tests.acuity.runs import needs

pytestmark = pytest.mark.acuity
OTHERS = [name for name, board in BOARDS.items() if board.chip.npu and not name.startswith("vim3")]


@pytest.mark.parametrize("name", [pytest.param("vim3l", marks=pytest.mark.acuity_in_ci), *OTHERS])
def test_it_compiles_for_the_chip_and_runs_on_its_simulator(name, prep, copy_of):
    needs(NEW)
    chip, folder = BOARDS[name].chip, copy_of(name)
    done = prep("convert", folder, "--simulate", "--json")
    assert done.status == 0, done.err
    result = json.loads(done.out)
    header = (folder / "acuitylite/model.nb").read_bytes()[:12]
    assert int.from_bytes(header[8:], "little") == result["chip"] == chip.npu.id
    assert result["simulator"]["host_code"]["check_passed"]
    assert (result["speed"]["source"], result["speed"]["chip"]) == ("compiler", chip.name)
    assert (result["speed"]["milliseconds"] is not None) == chip.has_times
    is_known = int.from_bytes(header[4:8], "little") in chip.npu.formats
    assert result["format"] in result["note"] and ("newer format" in result["note"]) != is_known
    assert ("6.33.0" in result["note"]) == (name in ("stm32mp25", "a733") and not is_known)
