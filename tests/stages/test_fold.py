import numpy as np
import onnx

from pipeline.graph.ports import shapes
from pipeline.stages import fold, load
from tests.support import build, noise_for, outputs_of

FLATTEN = """net (float[{batch},3,4,5] x) => (float[?,?] y) {{
    shape = Shape(x)
    zero = Constant<value = int64[1] {{0}}>()
    batch = Gather(shape, zero)
    target = Concat<axis=0>(batch, rest)
    same = Identity(x)
    flat = Reshape(same, target)
    y = Cast<to=1>(flat)
}}"""


def folded(model, keep=()):
    result = fold.apply(model, keep).model
    onnx.checker.check_model(result, full_check=True)
    assert [output.name for output in result.graph.output] == [output.name for output in model.graph.output]
    feeds = noise_for(model)
    for got, expected in zip(outputs_of(result, feeds), outputs_of(model, feeds), strict=True):
        np.testing.assert_array_equal(got, expected)
    return [node.op_type for node in result.graph.node]


def test_shape_arithmetic_and_no_ops_go():
    assert folded(build(FLATTEN.format(batch=2), rest=np.array([-1]))) == ["Reshape"]


def test_a_tensor_that_the_user_names_stays():
    assert folded(build(FLATTEN.format(batch=2), rest=np.array([-1])), {"same"}) == ["Identity", "Reshape"]


def test_a_free_axis_is_not_folded():
    result = fold.apply(build(FLATTEN.format(batch="N"), rest=np.array([-1]))).model
    assert outputs_of(result, {"x": np.ones((5, 3, 4, 5), np.float32)})[0].shape == (5, 60)


def test_a_shape_that_depends_on_values_is_not_folded():
    model = build(
        """net (float[6] x, int64[1] count) => (float[?] y) {
            part = Slice(x, zero, count)  shape = Shape(part)  y = Expand(one, shape)
        }""",
        zero=np.array([0]),
        one=np.ones(1, np.float32),
    )
    assert not isinstance(shapes(model)["y"][0], int)
    feeds = {"x": np.ones(6, np.float32), "count": np.array([4])}
    assert outputs_of(fold.apply(model).model, feeds)[0].shape == (4,)


def test_an_if_on_a_shape_becomes_its_branch():
    model = build(
        """net (float[1,3] x) => (float[1,3] y) {
            size = Size(x)  small = Less(size, four)
            y = If(small) <
                then_branch = a () => (float[1,3] r) { k = Constant<value = float {2}>()  r = Mul(x, k) },
                else_branch = b () => (float[1,3] s) { s = Neg(x) }>
        }""",
        four=np.array(4),
    )
    assert folded(model) == ["Mul"]


def test_nothing_to_fold_gives_the_same_model():
    model = build("net (float[3] x) => (float[3] y) { y = Identity(x) }")
    assert fold.apply(model).model is model


def test_the_standard_domain_may_be_spelled_out():
    model = build(FLATTEN.format(batch=2), rest=np.array([-1]))
    del model.opset_import[1:]
    model.opset_import[0].domain = "ai.onnx"
    assert folded(load.apply(model).model) == ["Reshape"]


def test_constants_that_are_text_fold_too():
    model = build(
        "net (float[2] x) => (float[2] y) { n = Cast<to=1>(words)  y = Add(x, n) }",
        words=np.array(["1", "2"], object),
    )
    assert folded(model) == ["Add"]
