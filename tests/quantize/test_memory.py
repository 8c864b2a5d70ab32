import threading

import numpy as np
import pytest

from pipeline.graph.runtime import Session
from pipeline.quantize import memory, parallel
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.sensitivity import channel_stats
from pipeline.targets.absorb import absorb
from tests.quantize.nets import everything, pictures, quantized, uneven, worst


@pytest.fixture
def network():
    return Network(absorb(everything()))


def traced(network):
    seen = pictures(network.model, 2, pixels=True)
    min_max = observe(network, seen, pixel_input=True)
    return min_max, channel_stats(network, toolkit_ranges(network, min_max, "uint8"), seen, None)


@pytest.mark.parametrize(
    ("setting", "value"), [("SEGMENT_BYTES", 1), ("SEGMENT_BYTES", 20_000), ("LARGE_WEIGHT", 20)]
)
def test_saving_memory_changes_no_range_and_no_sensitivity(network, monkeypatch, setting, value):
    assert len(memory.segments(network)) == 1
    min_max, stats = traced(network)
    monkeypatch.setattr(memory, setting, value)
    frugal_min_max, frugal_stats = traced(network)
    for wanted, got in zip(
        (min_max, *vars(stats).values()), (frugal_min_max, *vars(frugal_stats).values()), strict=True
    ):
        assert got.keys() == wanted.keys()
        for name, values in wanted.items():
            np.testing.assert_allclose(got[name], values, atol=1e-3 * np.abs(values).max(), err_msg=name)


def test_a_backward_pass_computes_each_segment_once(network, monkeypatch):
    seen = pictures(network.model, 1, pixels=True)
    ranges = toolkit_ranges(network, observe(network, seen, pixel_input=True), "uint8")
    runs = []

    class Counted(Session):
        def __call__(self, feeds):
            runs.append(self)
            return super().__call__(feeds)

    monkeypatch.setattr(memory, "Session", Counted)
    monkeypatch.setattr(memory, "SEGMENT_BYTES", 20_000)
    channel_stats(network, ranges, seen, None)
    assert len(runs) == len(set(runs)) == len(memory.segments(network)) > 2


def test_tuning_works_in_segments(monkeypatch):
    monkeypatch.setattr(memory, "SEGMENT_BYTES", 1)
    accuracy = quantized(uneven("silu"), tune=True, has_int16=False).accuracy
    assert worst(accuracy.tuned) < worst(accuracy.plain) / 5


def test_large_pictures_are_worked_on_one_at_a_time(network, monkeypatch):
    monkeypatch.setattr(parallel, "WORKERS_BYTES", 1000)
    with memory.budgeted(network):
        assert set(parallel.each(lambda _: threading.get_ident(), range(8))) == {threading.get_ident()}
