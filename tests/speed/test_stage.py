"""The speed stage in `prep run`, and what the commands say of a frame's time."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.graph.conv import Conv
from pipeline.graph.shapes import with_shapes
from pipeline.output.manifest import read_manifest
from pipeline.stages.speed import stage
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.speed.networks import LETTERBOX, every_form, filters, lowered
from tests.support import build, small_net, write_pictures

TARGET = '[target]\nboard = "vim3"\n'


def ran(run_config, model, sections):
    done = run_config(model, sections, "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def test_every_rule_gains_and_the_key_turns_them_off(run_config, tmp_path):
    plain = ran(run_config, every_form(), f"{LETTERBOX}{TARGET}speed = false")
    assert "speed" not in [record["name"] for record in plain["stages"]]
    fast = ran(run_config, every_form(), LETTERBOX + TARGET)
    record = next(record for record in fast["stages"] if record["name"] == "speed")
    assert record["claim"] == "same" and record["checks"][0]["passed"]
    # The rule for LeakyRelu takes the shuffles along.
    assert [rule.name for rule in stage.RULES if f"({rule.name})" not in str(record["notes"])] == ["shuffles"]
    assert (fast["inputs"], fast["outputs"]) == (plain["inputs"], plain["outputs"])
    gain = next(gain for gain in plain["speed"]["advice"] if "target.speed" in gain["what"])
    assert (
        gain["cycles"] == plain["speed"]["cycles"] - fast["speed"]["cycles"] > 0.4 * plain["speed"]["cycles"]
    )

    speed, names = fast["speed"], {node.name for node in onnx.load(tmp_path / "out/model.onnx").graph.node}
    assert {layer["name"] for layer in speed["layers"]} <= names
    assert (
        sum(layer["cycles"] for layer in speed["layers"]) == sum(speed["engines"].values()) == speed["cycles"]
    )
    assert gain["milliseconds"] == pytest.approx(plain["speed"]["milliseconds"] - speed["milliseconds"])
    assert read_manifest(tmp_path / "out").speed.cycles == speed["cycles"]


def test_a_rewrite_that_is_wrong_at_the_border_fails_the_stage(run_config, monkeypatch):
    sections = f'[preprocess]\ncolor = "bgr"\nmean = 116\nstd = 57\n{TARGET}'
    assert run_config(small_net(64, 96), sections).status == 0
    monkeypatch.setattr(Conv, "is_padded", False)
    done = run_config(small_net(64, 96), sections)
    assert done.status == 1 and "stage speed" in done.err


def test_a_tensor_that_a_rewrite_removes_can_still_be_renamed(run_config):
    result = ran(run_config, every_form(), f'[rename]\nblocks = "focus"\ny = "head_out"\n{TARGET}')
    assert result["outputs"][0]["name"] == "head_out"


def test_a_rewrite_that_loses_time_is_dropped(monkeypatch):
    model, slower = small_net(64, 96), small_net(64, 96, layout="nhwc")
    monkeypatch.setattr(stage, "RULES", (replace(stage.RULES[0], rewrite=lambda *_: (slower, 1)),))
    assert stage.apply(model, A311D.timing).model is model


def test_the_terminal_and_the_report_give_the_time_and_its_prices(run_config, tmp_path):
    done = run_config(
        small_net(64, 96),
        f'[camera]\nheight = 540\nwidth = 960\n[preprocess]\ncolor = "rgb"\n{TARGET}',
        "--verbose",
    )
    page = (tmp_path / "out/report.html").read_text().replace("&#39;", "'")
    for text in (
        "frames a second",
        "Price of the camera's Resize",
        "leave out camera.height",
        "measured on boards",
    ):
        assert text in " ".join(done.out.split()) and text in page
    assert 'aria-label="Time by layer"' in page


def test_int16_has_a_price(run_config):
    narrow, wide = (
        ran(run_config, small_net(64, 96), f'{TARGET}quantization = "{kind}"')["speed"]
        for kind in ("uint8", "int16")
    )
    assert wide["prices"][0]["cycles"] == wide["cycles"] - narrow["cycles"] > narrow["cycles"]
    model = every_form()
    assert (
        estimate(model, A311D.timing).cycles
        < estimate(model, A311D.timing, ["wide"]).cycles
        < estimate(model, A311D.timing, True).cycles
    )


def test_tuning_has_a_price(run_config, tmp_path):
    weights = filters(16, 3, 3, 3)
    weights[:4] *= 40
    head = filters(4, 16, 1, 1)
    head[:, :4] /= 40
    model = lowered("c = Conv(x, w) g = Sigmoid(c) s = Mul(c, g) y = Conv(s, head)", w=weights, head=head)
    write_pictures(tmp_path / "pictures", 8)
    sections = f'[preprocess]\ncolor = "rgb"\ndivide_by = 255\n[calibration]\nimages = "pictures"\n{TARGET}tune = true'
    speed = ran(run_config, model, sections)["speed"]
    plain, tuned = (
        estimate(onnx.load(tmp_path / "out" / name), A311D.timing)
        for name in ("model.onnx", "model.tuned.onnx")
    )
    assert speed["cycles"] == tuned.cycles == plain.cycles + speed["prices"][0]["cycles"]


@pytest.mark.parametrize(("shape", "known"), [("1,3,64,64", True), ("N,3,64,64", True), ("1,3,H,W", False)])
def test_inspect_estimates_a_model_of_a_fixed_size(prep, tmp_path, shape, known):
    text = f"""net (float[{shape}] x) => (float[?,?,?,?] y) {{
        [stem] c = Conv(x, w) [gate] g = Sigmoid(c) [silu] s = Mul(c, g) [head] h = Conv(s, w2)
        [last] y = Transpose<perm=[0,2,3,1]>(h) }}"""
    onnx.save(build(text, w=filters(16, 3, 3, 3), w2=filters(16, 16, 1, 1)), tmp_path / "net.onnx")
    speed = json.loads(prep("inspect", tmp_path / "net.onnx", "--json").out)["speed"]
    assert ("frames a second" in prep("inspect", tmp_path / "net.onnx").out) == known == (speed is not None)
    if known:
        cycles = {layer["name"]: layer["cycles"] for layer in speed["layers"]}
        assert list(cycles) == ["stem", "silu", "head", "last"]
        assert [gain["cycles"] for gain in speed["advice"]] == [cycles["silu"], cycles["last"]]


def test_the_estimate_follows_the_chips_facts_and_the_toolkits_merges():
    def net(fill):
        text = "g (float[1,16,200,200] x) => (float y) { padded = Pad(x, pads, fill)  y = Conv(padded, w) }"
        pads = np.array([0, 0, 1, 1] * 2)
        return with_shapes(
            build(text, pads=pads, fill=np.float32(fill), w=np.ones((16, 16, 3, 3), np.float32))
        )

    usual = estimate(net(0), A311D.timing)
    assert [layer.op for layer in usual.layers] == ["Conv"]
    assert [layer.op for layer in estimate(net(1), A311D.timing).layers] == ["Pad", "Conv"]
    slow = estimate(net(0), replace(A311D.timing, megahertz=400))
    assert slow.cycles == usual.cycles and slow.milliseconds == pytest.approx(
        2 * usual.milliseconds, abs=0.002
    )
    assert (
        estimate(net(1), replace(A311D.timing, sram=1 << 16)).cycles > estimate(net(1), A311D.timing).cycles
    )


def test_a_batch_norm_in_front_of_a_conv_is_merged():
    text = "g (float[1,16,64,64] x) => (float y) { n = BatchNormalization(x, s, s, s, s)  y = Conv(n, w) }"
    model = with_shapes(build(text, s=np.ones(16, np.float32), w=np.ones((8, 16, 1, 1), np.float32)))
    assert [node.op_type for node in stage.apply(model, A311D.timing).model.graph.node] == ["Conv"]
