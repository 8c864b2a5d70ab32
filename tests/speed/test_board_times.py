"""The step from cycles to a board's time, `target.min_fps`, and `prep board time`."""

import io
import json
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest

from pipeline.graph.shapes import with_shapes
from pipeline.output.manifest import read_manifest
from pipeline.portable.npu_litert import ON_CPU
from pipeline.targets.chips import A311D
from pipeline.targets.timing.board import TERMS, board_factors
from pipeline.targets.timing.estimate import estimate
from pipeline.targets.timing.plan import steps_of
from scripts.npu_time import fit_board
from tests.speed.networks import every_form
from tests.support import build, small_net, write_pictures

TARGET = '[target]\nboard = "vim3"\n'
TIMING = A311D.timing


@pytest.fixture
def measured(shared):
    return fit_board.read_measured(shared / "vendor/yolobench_vim3.csv")


def meets_the_figures(measured):
    errors = abs(measured.held_out() - 1)
    return np.median(errors) < 0.1 and (errors <= 0.25).mean() >= 0.9


def test_the_stored_factors_are_the_fits(measured):
    fitted, stored = asdict(fit_board.factors_for(measured)), asdict(board_factors(TIMING))
    for name, numbers in stored.items():
        assert fitted[name] == pytest.approx(numbers, rel=0.02)


def test_the_fit_holds_on_families_that_it_did_not_see(measured):
    assert measured.is_int16.sum() >= 100 and meets_the_figures(measured)
    # One factor for all of the compiler's cycles is not enough.
    assert not meets_the_figures(replace(measured, terms=measured.terms[:, :-1].sum(1, keepdims=True)))


@pytest.mark.parametrize("int16", [False, True])
def test_prep_predicts_as_the_fit_does(int16):
    board, model = board_factors(TIMING), every_form()
    cycles = np.dot(fit_board.terms_of(steps_of(model, TIMING)), [board.factors[name] for name in TERMS])
    speed = estimate(model, TIMING, int16)
    assert speed.milliseconds == pytest.approx(cycles * (board.int16 if int16 else 1) / 800_000, rel=1e-4)
    assert sum(layer.milliseconds for layer in speed.layers) == pytest.approx(speed.milliseconds, rel=1e-3)
    assert speed.milliseconds_range[0] < speed.milliseconds < speed.milliseconds_range[1]


def test_a_wide_pool_is_not_priced_far_beyond_its_cycles():
    text = (
        "g (float[1,128,96,96] x) => (float y) { y = AveragePool<kernel_shape=[15,15], pads=[7,7,7,7]>(x) }"
    )
    speed = estimate(with_shapes(build(text)), TIMING)
    assert speed.milliseconds < 2.5 * speed.cycles / 800_000


@pytest.fixture
def speed(run_config, tmp_path):
    assert run_config(small_net(512, 768), TARGET).status == 0
    return read_manifest(tmp_path / "out").speed


def test_min_fps_passes_warns_or_fails(run_config, speed, tmp_path):
    def gated(rate):
        return run_config(small_net(512, 768), f"{TARGET}min_fps = {rate}")

    sure, near = gated(speed.frames_per_second / 2), gated(speed.frames_per_second * 0.95)
    assert sure.status == 0 and "target.min_fps" not in sure.out + sure.err
    assert near.status == 0 and "a board may give as few as" in " ".join((near.out + near.err).split())
    slow = gated(speed.frames_per_second * 3.95)
    failure = read_manifest(tmp_path / "out.failed").failure
    assert slow.status == 1 and failure in slow.err and "50% of theirs" in failure
    assert read_manifest(tmp_path / "out").failure is None


def test_a_run_that_is_too_slow_is_not_converted(run_config, prep, tmp_path):
    write_pictures(tmp_path / "pictures")
    sections = f'[preprocess]\ncolor = "rgb"\n[calibration]\nimages = "pictures"\n{TARGET}min_fps = 1e6'
    assert run_config(small_net(64, 96), sections).status == 1
    refused = prep("convert", tmp_path / "out.failed")
    assert refused.status == 2 and "target.min_fps" in refused.err


def log_of(npu):
    steps = {"fitting": 1, "NPU": npu, "tail": 0, "decoding": 0.5}
    return "".join(f"time {name} {time:.2f} ms\r\n" for name, time in steps.items())


def test_board_time_sets_the_last_run_beside_the_prediction(prep, speed, tmp_path):
    log = tmp_path / "times.log"
    for factor, start, finding in (
        (1, "", "within"),
        (2, "", "slower"),
        (0.3, "", "faster"),
        (1, ON_CPU, "not-on-the-npu"),
    ):
        log.write_bytes(b"\xff\x00" + f"{start}\n{log_of(99)}{log_of(factor * speed.milliseconds)}".encode())
        result = json.loads(prep("board", "time", tmp_path / "out", log, "--json").out)
        assert (result["finding"], result["predicted"]) == (finding, speed.milliseconds)
        assert result["steps"]["NPU"] == pytest.approx(factor * speed.milliseconds, abs=0.006)


def test_board_time_reads_a_pipe(prep, speed, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(log_of(48.5).encode())))
    shown = prep("board", "time", tmp_path / "out", "-")
    assert shown.status == 0 and "20.0 frames a second" in shown.out and "48.5 ms" in shown.out


def test_board_time_refuses_what_has_no_times(prep, run_config, speed, tmp_path):
    log = tmp_path / "times.log"
    assert prep("board", "time", tmp_path / "out", log).status == 2
    for text in ("", log_of(3) + log_of(4)[:40]):
        log.write_text(text)
        refused = prep("board", "time", tmp_path / "out", log)
        assert refused.status == 2 and "--repeat" in refused.err
    assert run_config(small_net()).status == 0
    assert "[target]" in prep("board", "time", tmp_path / "out", log).err
