import pytest

from pipeline.graph.model_file import read_model
from pipeline.graph.ports import shape_of
from pipeline.stages import load
from tests.stages.cut.heads import ends, verified_cut
from tests.support import noise_for


def cut_of(path):
    model = load.apply(read_model(path)).model
    return model, verified_cut(model, samples=[noise_for(model)])


def last_ops(outcome):
    ops = {node.output[0]: node.op_type for node in outcome.model.graph.node}
    return [ops[name] for name in ends(outcome)]


def test_yolox_ends_at_its_nine_convs_stride_by_stride(shared):
    _, outcome = cut_of(shared / "models/yolox_nano.onnx")
    assert last_ops(outcome) == ["Conv"] * 9
    expected = [(1, channels, side, side) for side in (52, 26, 13) for channels in (4, 1, 80)]
    assert [shape_of(port) for port in outcome.model.graph.output] == expected


def test_yolov5_ends_at_its_three_convs(shared):
    _, outcome = cut_of(shared / "models/yolov5n.onnx")
    assert last_ops(outcome) == ["Conv"] * 3
    assert [shape_of(port)[2] for port in outcome.model.graph.output] == [80, 40, 20]


def test_ultraface_loses_its_priors(shared):
    _, outcome = cut_of(shared / "models/ultraface_rfb_320.onnx")
    assert last_ops(outcome)[-4:] == ["Conv"] * 4
    assert "Exp" not in {node.op_type for node in outcome.model.graph.node}


@pytest.mark.parametrize("name", ["nanodet_320", "yunet_n_320_320", "deeplabv3", "resnet18", "tbefn_180x320"])
def test_models_that_end_well_are_left_alone(shared, name):
    model, outcome = cut_of(shared / f"models/{name}.onnx")
    assert outcome.model is model
