import numpy as np
import onnx
import pytest

from pipeline.config.read import read_config
from pipeline.stages import constants
from tests.support import build, outputs_of, random


def detector(order=(0, 1, 0, 1), batch="N"):
    """Its one box has the corners 0.5, in fractions, times the sizes in this order and over the scale."""
    return build(
        f"""g (float[{batch},3,16,16] x, int64[{batch},2] orig_target_sizes, float[{batch},2] scale_factor)
            => (float[?,?] boxes) {{
            c = Conv(x, w)  p = GlobalAveragePool(c)  f = Flatten(p)  fractions = Sigmoid(f)
            sizes = Cast<to=1>(orig_target_sizes)  scaled = Div(sizes, scale_factor)
            sides = Gather<axis=1>(scaled, order)  boxes = Mul(fractions, sides)
        }}""",
        w=np.zeros((4, 3, 1, 1), np.float32),
        order=np.array(order),
    )


def boxes(folder, height=16, width=16):
    model = onnx.load(folder / "model.onnx")
    assert [info.name for info in model.graph.input] == ["x"]
    return outputs_of(model, {"x": random(1, 3, height, width)})[0].ravel().tolist()


def keys(sizes, scale="1"):
    return f"[input.constants]\norig_target_sizes = {sizes}\nscale_factor = {scale}\n"


@pytest.mark.parametrize(
    ("sizes", "wanted"), [("[8, 6]", [2, 3]), ("[[8, 6]]", [2, 3]), ('["height", 6]', [4, 3])]
)
def test_the_inputs_leave_the_model(run_config, tmp_path, sizes, wanted):
    ran = run_config(
        detector(), keys(sizes, "[2, 1.0]") + '[preprocess]\ncolor = "rgb"\n[target]\nboard = "vim3"'
    )
    assert ran.status == 0, ran.err
    assert boxes(tmp_path / "out") == wanted * 2


@pytest.mark.parametrize("batch", ["N", 1])
def test_the_sides_follow_a_new_size(run_config, tmp_path, batch):
    ran = run_config(
        detector(batch=batch), "[input]\nheight = 24\nwidth = 40\n" + keys('["width", "height"]')
    )
    assert ran.status == 0, ran.err
    assert boxes(tmp_path / "out", 24, 40) == [20, 12, 20, 12]


@pytest.mark.parametrize(
    ("table", "finding"),
    [
        ("[input.constants]\nscale = 1", 'the nearest is "scale_factor"'),
        ("[input.constants]\nx = 1", "is the image"),
        (keys("[1, 2, 3]"), "the shape 3, and the input N x 2"),
        (keys("[[1, 2], [3]]"), "rows differ"),
        (keys("[1.5, 2]"), "1.5 does not fit the input's type, int64"),
        (keys('["wide", 2]'), '"height" or "width"'),
        (keys("[1, 2]", "nan"), "finite numbers"),
        (keys("[[1, 2], [1, 2]]", "[[1, 1], [1, 1], [1, 1]]"), "does not run with these values"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(run_config, table, finding):
    ran = run_config(detector(), table)
    assert ran.status == 2 and "input.constants" in ran.err and finding in " ".join(ran.err.split()), ran.err


def test_a_wrong_side_in_the_graph_is_caught(run_config, monkeypatch):
    measured = constants._measured

    def as_nhwc(draft, pixels, image, constant):
        return measured(draft, pixels, type(image)(image.name, "nhwc"), constant)

    monkeypatch.setattr(constants, "_measured", as_nhwc)
    ran = run_config(detector(), keys('["width", "height"]'))
    assert ran.status == 1 and "stage constants" in ran.err


@pytest.mark.parametrize(
    ("order", "sides"), [((0, 1, 0, 1), ["width", "height"]), ((1, 0, 1, 0), ["height", "width"])]
)
def test_init_finds_which_side_comes_first(prep, tmp_path, order, sides):
    onnx.save(detector(order), model := tmp_path / "m.onnx")
    path = tmp_path / "m.toml"
    assert prep("init", model, "--width", 32, "-o", path).status == 0
    config = read_config(path)
    assert config.input.constants == {"orig_target_sizes": sides, "scale_factor": [1, 1]} and config.target
    assert prep("run", path, "--out", tmp_path / "out").status == 0
    assert boxes(tmp_path / "out", 16, 32) == [16, 8, 16, 8]
