"""Each chip's own cycles, speed rules and milliseconds."""

import json
from dataclasses import asdict, replace

import pytest

from pipeline.acuitylite.attribution import compiled_speed, overcounted
from pipeline.commands.timing import of_conversion
from pipeline.output.manifest import read_manifest
from pipeline.stages.lower.stage import lower
from pipeline.stages.speed import stage
from pipeline.targets.timing.board import board_factors
from pipeline.targets.timing.estimate import estimate
from scripts.npu_time import anchor
from scripts.npu_time.compiler import NPUS
from scripts.npu_time.networks import forms
from tests.boards.folders import network
from tests.speed.test_compiler_cycles import CONV, block


def test_the_stored_factors_are_those_of_the_published_times():
    fitted = anchor.factors_for(anchor.read_table())
    assert fitted.keys() == {name for name, npu in NPUS.items() if npu.timing.board_factors} - {"vim3"}
    for name, factors in fitted.items():
        assert json.dumps(asdict(factors)) == json.dumps(asdict(board_factors(NPUS[name].timing)))


def test_a_chips_time_is_its_cycles_by_its_factor_in_each_number_format():
    timing = NPUS["t527"].timing
    narrow, wide = (estimate(network(), timing, int16) for int16 in (False, True))
    assert wide.cycles > narrow.cycles
    for speed in (narrow, wide):
        factor = board_factors(timing).factors["convolving"]
        assert speed.milliseconds == pytest.approx(factor * speed.cycles / 1e6, rel=0.01)


def test_a_silu_is_free_only_where_the_cores_do_it():
    by_board = {name: estimate(network(), npu.timing) for name, npu in NPUS.items()}
    assert [name for name, speed in by_board.items() if "Swish" not in {one.op for one in speed.layers}] == [
        "a733"
    ]
    assert "TP" not in by_board["a733"].engines


def test_an_idle_rule_is_never_applied():
    def applied(timing):
        notes = stage.apply(lower(forms())[0], timing).notes
        return {rule.name for rule in stage.RULES if any(f"({rule.name})" in note for note in notes)}

    assert {name for npu in NPUS.values() for name in npu.timing.idle_rules} <= {
        rule.name for rule in stage.RULES
    }
    timing = NPUS["vim3l"].timing
    assert "colour" in applied(replace(timing, idle_rules=())) - applied(timing)


@pytest.mark.parametrize(("cycles", "warns"), [(20_000, False), (90_000_000, True)])
def test_a_count_that_a_transpose_swamps_is_doubted(cycles, warns):
    printed = block(0, CONV, 3, 12, 50_000) + block(1, ("TensorTranspose", "TP"), 12, 12, cycles, 0)
    speed = compiled_speed(network(), NPUS["imx8mp"].timing, printed)
    assert speed.cycles == 50_000 + cycles and len(overcounted(printed, speed)) == warns


def test_the_prices_that_an_older_vim3l_folder_borrowed_are_dropped(folder_of):
    borrowed, own = (read_manifest(folder_of(name)) for name in ("vim3", "vim3l"))
    price = replace(borrowed.speed.prices[0], what="a trade")
    for manifest, is_kept in ((borrowed, False), (own, True)):
        stored = replace(own, speed=replace(manifest.speed, prices=(price,)))
        assert (price in of_conversion(own.speed, network(), stored).prices) == is_kept
