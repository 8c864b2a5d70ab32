import onnx
import pytest

from pipeline.graph.runtime import DoesNotRun
from pipeline.graph.view import View
from tests.support import build, random

MODEL = build(
    """g (float[1,3,4,4] x) => (float y) {
        two = Constant<value = float {2}>()
        shape = Shape(x)
        count = Size(x)
        c = Conv(x, w)
        flag = Cast<to = 9>(count)
        chosen = If(flag) <
            then_branch = a () => (float[1,3,4,4] first) { first = Mul(c, two) },
            else_branch = b () => (float[1,3,4,4] second) { second = Neg(c) }>
        y = Reshape(chosen, shape)
    }""",
    w=random(3, 3, 1, 1),
)


def test_values_are_live_through_inner_graphs_and_shapes_are_not():
    view = View(MODEL)
    assert view.live == {"x", "c", "chosen", "y"}
    assert [node.op_type for node in view.consumers("c")] == ["If"]
    assert {node.name for node in view.upstream(["chosen"])} == {"two", "count", "c", "flag", "chosen"}
    assert {node.name for node in view.downstream([view.producer("shape")])} == {"shape", "y"}


def test_reading_leaves_the_model_as_it_was():
    before = MODEL.SerializeToString()
    view = View(MODEL)
    assert (
        view.constant("two") == 2 and view.constant("w").shape == (3, 3, 1, 1) and view.constant("c") is None
    )
    assert MODEL.SerializeToString() == before


def test_a_tensor_that_is_written_twice_is_damage():
    with pytest.raises(DoesNotRun, match="cannot be read"):
        View(onnx.ModelProto(graph=onnx.GraphProto(node=[onnx.helper.make_node("Relu", ["x"], ["y"])] * 2)))
