"""Reading the compiler's cycles, and the estimate against those that the manual records."""

import re

import pytest

from pipeline.acuitylite.attribution import compiled_speed
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from scripts.npu_time.models import prepared
from tests.speed.networks import filters, lowered
from tests.support import ROOT

CONV, SILU = ("ConvolutionReluPoolingLayer2", "NN"), ("ActivationLayer", "TP")


def block(number, kind, read, written, cycles, *sources):
    """The fields that prep reads, as acuitylite 6.57.1 prints them."""
    upstream = "".join(
        f"0) upstream_operation_id:0 uptream_operation_name:X (upstream_layer_id:{source} upstream_layer_name:X)\n"
        for source in sources
    )
    return (
        f"**********Show Perf********\nlayer_id:{number} layer_name:{kind[0]}\n"
        f"operation_id:0 operation_name:X operation_target:VXNNE_OPERATION_TARGET_{kind[1]}\n{upstream}"
        f"OrigInImageX: 96\nOrigInImageY: 64\nOrigInImageZ: {read}\n"
        f"OutImageX: 96 (sub: 96)\nOutImageY: 64 (sub: 32)\nOutImageZ: {written} (sub: {written})\n"
        f"CycleCount: {cycles}\n**********Show Perf End********\n"
    )


def test_like_layers_are_told_apart_by_their_neighbours():
    model = lowered(
        "a = Conv(x, first) g = Sigmoid(a) s = Mul(a, g) b = Conv(s, same) c = Conv(b, again) y = Conv(c, last)",
        first=filters(8, 3, 1, 1),
        same=filters(8, 8, 1, 1),
        again=filters(8, 8, 1, 1, seed=1),
        last=filters(2, 8, 1, 1),
    )
    printed = [
        block(9, CONV, 3, 8, 1),
        block(0, SILU, 8, 8, 10, 9),
        block(7, CONV, 8, 8, 50, 0),
        block(5, CONV, 8, 8, 1000, 7),
        block(7, CONV, 8, 8, 50, 0),  # its second tile
        block(3, CONV, 8, 2, 10_000, 5),
        block(4, ("TensorCopy", "TP"), 2, 2, 7, 3),  # which no node asked for
    ]
    speed = compiled_speed(model, A311D.timing, "".join(printed))
    assert [(layer.name, layer.engine, layer.cycles) for layer in speed.layers] == [
        ("a", "NN", 1),
        ("s", "TP", 10),
        ("b", "NN", 100),
        ("c", "NN", 1000),
        ("y", "NN", 10_000),
        ("y", "TP", 7),
    ]
    assert speed.engines == {"NN": 11_101, "TP": 17}
    assert compiled_speed(model, A311D.timing, "a compiler that prints no cycles") is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["deeplabv3", "nanodet_320"])
def test_the_estimate_is_near_the_manuals_count(shared, tmp_path, name):
    row = re.search(rf"\| {name} \| [\d.]+ to ([\d.]+) ", (ROOT / "docs/npu-time.md").read_text())
    model = prepared(shared / "models" / f"{name}.onnx", tmp_path, "vim3", speed=True)
    assert estimate(model, A311D.timing).cycles == pytest.approx(1e6 * float(row[1]), rel=0.25)
