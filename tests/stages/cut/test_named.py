import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.graph.ports import shape_of
from tests.stages.cut import heads
from tests.stages.cut.heads import ends, filters, tail_ops, verified_cut
from tests.support import build, random


def test_names_keep_their_order_and_count_once():
    outcome = verified_cut(heads.decoded_yolox(), ["q", "box", "obj", "q"])
    assert ends(outcome) == ["q", "box", "obj"]
    assert not outcome.warnings


def test_a_cut_that_misses_a_path_is_completed_and_said():
    outcome = verified_cut(heads.decoded_yolox(), ["box"])
    assert ends(outcome) == ["box", "p", "q"]
    assert '"p" and "q"' in outcome.warnings[0]


def test_one_output_of_a_split_brings_the_others():
    assert ends(verified_cut(heads.decoded_yolox(), ["wh"])) == ["wh", "centres", "rest"]


def test_a_tensor_in_front_of_another_is_an_output_too():
    outcome = verified_cut(heads.decoded_yolox(), ["obj", "level"])
    assert ends(outcome) == ["obj", "level"]
    assert "Sigmoid" not in tail_ops(outcome)


def test_the_outputs_themselves_are_no_cut():
    model = heads.decoded_yolox()
    assert verified_cut(model, ["y"]).model is model


def test_layers_in_the_tail_are_said():
    model = build("g (float[1,3,4,6] x) => (float y) { a = Conv(x, w)  y = Conv(a, w) }", w=filters(3))
    assert "host's CPU" in verified_cut(model, ["a"]).warnings[0]


def computed_reshape(size):
    return build(
        f"""g (float[1,3,{size}] x) => (float[?,?,?,?] y) {{
            c = Conv(x, w)  shape = Shape(c)  real = Cast<to=1>(shape)  scaled = Mul(real, factors)
            target = Cast<to=7>(scaled)  folded = Reshape(c, target)  y = Exp(folded) }}""",
        w=filters(2),
        factors=np.array([1, 2, 0.5, 1], np.float32),
    )


def test_the_shape_behind_a_computed_reshape_is_measured():
    assert shape_of(verified_cut(computed_reshape("4,6"), ["folded"]).model.graph.output[0]) == (1, 4, 2, 6)


def test_a_free_size_is_not_frozen_at_the_sample():
    samples = [{"x": random(1, 3, 4, 6)}, {"x": random(1, 3, 2, 5)}]
    outcome = verified_cut(computed_reshape("h,w"), ["folded"], samples)
    assert len(shape_of(outcome.model.graph.output[0])) == 4


@pytest.mark.parametrize(
    ("cut", "message"),
    [
        (["hed0"], 'no tensor "hed0"; the nearest is "head0"'),
        (["Conv_7"], 'is a node, not a tensor; it writes "head0"'),
        (["x"], "is an input"),
        (["w"], "is a constant"),
        (["shape"], "is a constant or a shape"),
        (["head0"], 'also reads the input "x"'),
        ([], "the list is empty"),
    ],
)
def test_refusals(cut, message):
    model = build(
        """g (float[1,3,4,6] x) => (float y) {
            [Conv_7] head0 = Conv(x, w)  sum = Add(head0, x)
            shape = Shape(sum)  y = Reshape(sum, shape) }""",
        w=filters(3),
    )
    with pytest.raises(Refused, match=f"^outputs.cut: .*{message}"):
        verified_cut(model, cut)
