"""The checks of a new size trip on faults in the code that makes it."""

import json

import numpy as np
import pytest

from pipeline.config.read import read_config
from pipeline.config.schema import OutputsSection
from pipeline.errors import CheckFailed
from pipeline.graph.edit import Draft
from pipeline.graph.model_file import read_model
from pipeline.graph.nodes import constant_of
from pipeline.graph.ports import ImageInput
from pipeline.pictures.files import encode
from pipeline.stages import load
from pipeline.stages.sampling import Sampling
from pipeline.stages.size import scalars
from pipeline.stages.size.formulas import GridFormula
from pipeline.stages.size.second_opinion import compare_sizes
from pipeline.verify.checks import check_resized
from pipeline.verify.claims import Resized
from tests.stages.size import networks
from tests.stages.size.nets import export, resized
from tests.support import ROOT, build, noise_for, small_net

LARGER = "[input]\nheight = 192\nwidth = 256\n"


def manifest(tmp_path):
    return json.loads((tmp_path / "out" / "manifest.json").read_text())


def with_a_doubt(net):
    return [networks.yolov5(net), net("Slice", "x", [0], [32], [2])]


@pytest.mark.parametrize("network", [networks.yolov5, with_a_doubt, networks.ssd])
@pytest.mark.parametrize("fault", [np.flip, np.zeros_like, lambda v: v * 2, lambda v: v + 1, np.square])
def test_a_corrupted_grid_fails_the_round_trip(run_config, monkeypatch, network, fault):
    values = GridFormula.values

    def corrupted(self, first, before, after, tolerance):
        right = values(self, first, before, after, tolerance)
        return fault(right) if after.cells > before.cells else right

    monkeypatch.setattr(GridFormula, "values", corrupted)
    finished = run_config(export(network, 64, 64), LARGER)
    assert finished.status == 1
    assert "stage size" in finished.err


@pytest.mark.parametrize(("side", "copied"), [(96, False), (32, True)])
def test_the_check_says_when_values_were_copied(run_config, tmp_path, side, copied):
    assert (
        run_config(export(networks.yolov5, 64, 64), f"[input]\nheight = {side}\nwidth = {side}").status == 0
    )
    stage = next(stage for stage in manifest(tmp_path)["stages"] if stage["name"] == "size")
    assert ("copied and so not tested" in str(stage["checks"])) == copied


def test_an_output_that_loses_its_scale_is_a_doubt(run_config, monkeypatch, tmp_path):
    model = export(networks.mean_by_hand, 64, 64)
    assert run_config(model, LARGER).status == 0
    assert not manifest(tmp_path)["doubts"]
    monkeypatch.setattr(scalars, "rebuild", lambda *_: None)
    assert run_config(model, LARGER).status == 0
    assert "times as large at 192x256 as at 64x64" in manifest(tmp_path)["doubts"][0]


def test_boxes_that_move_in_the_picture_are_a_doubt(shared):
    config = read_config(ROOT / "configs" / "yolov5_vim3.toml")
    model = load.apply(read_model(shared / "models" / "yolov5n.onnx")).model
    image = ImageInput(model.graph.input[0].name, "nchw")
    sampling = Sampling(config, sorted((shared / "coco" / "val").rglob("*.jpg"))[:3])
    new = resized(model, 384, 640, image=image).model
    assert compare_sizes(model, new, image, sampling, config.outputs) == ()
    draft = Draft(new)
    for node in draft.graph:
        if node.op_type == "Add" and (grid := constant_of(node.inputs[1])) is not None and grid.ndim == 5:
            node.replace_input_with(1, draft.constant("doubled", grid * 2))
    (doubt,) = compare_sizes(model, draft.finish(), image, sampling, config.outputs)
    assert "the results at 384x640 agree with those at 640x640 to only" in doubt


def second_opinion(tmp_path, task, last_layer, fault):
    """The doubts about a network that passes its pixels on, before and after `fault` is planted at the new size."""
    for number in range(4):
        picture = np.zeros((48, 64, 3), np.uint8)
        picture[:, :40, number % 3] = picture[:, 40:, (number + 1) % 3] = 255
        (tmp_path / f"{number}.png").write_bytes(encode(picture))
    (tmp_path / "net.toml").write_text('[model]\npath = "net.onnx"\n[preprocess]\ncolor = "rgb"\n')
    sampling = Sampling(read_config(tmp_path / "net.toml"), sorted(tmp_path.glob("*.png")))

    def net(side, weights):
        text = (
            f"g (float[1,3,{side},{side}] x) => (float[?,?,?,?] y) {{ c = Conv(x, w) y = {last_layer}(c) }}"
        )
        return build(text, w=weights[..., None, None])

    same, image = np.eye(3, dtype=np.float32), ImageInput("x", "nchw")
    return [
        compare_sizes(net(32, same), net(48, w), image, sampling, OutputsSection(task=task))
        for w in (same, fault(same))
    ]


@pytest.mark.parametrize(("task", "last_layer"), [("segment", "Relu"), ("classify", "GlobalAveragePool")])
def test_classes_that_change_with_the_size_are_a_doubt(tmp_path, task, last_layer):
    healthy, (doubt,) = second_opinion(tmp_path, task, last_layer, lambda weights: np.roll(weights, 1, 0))
    assert healthy == ()
    assert "the results at 48x48 agree with those at 32x32 to only 0%" in doubt


def test_a_wrong_new_size_fails():
    old, new = small_net(), small_net(10, 14)

    def check(new, restored):
        return check_resized(
            old, new, Resized((), lambda: (restored, 0)), [noise_for(new)], lambda: [noise_for(old)]
        )

    assert len(check(new, old)) == 2
    other = small_net()
    other.graph.node[-1].op_type = "Abs"
    with pytest.raises(CheckFailed, match="differs"):
        check(new, other)
    new.graph.value_info[-1].type.tensor_type.shape.dim[2].dim_value = 8
    with pytest.raises(CheckFailed, match="declared as 1x4x8x14 and comes out as 1x4x10x14"):
        check(new, old)
