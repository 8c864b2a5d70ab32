import numpy as np
import pytest

from pipeline.errors import Refused
from pipeline.graph.layout import settle
from pipeline.output.describe import describe
from tests.support import build, random, small_net


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
@pytest.mark.parametrize("sizes", [(3, 3, 3), (6, 10, 1), (3, 8, 5), (8, 3, 5)])
def test_the_layout_comes_from_the_graph_and_not_from_which_axis_is_3(layout, sizes):
    image, evidence = settle(small_net(*sizes, layout=layout), None, None)
    assert image.layout == layout and 'Conv "c"' in evidence


def test_a_stated_layout_must_agree_with_the_graph():
    with pytest.raises(Refused, match=r"input.layout: .* is nhwc, not nchw"):
        settle(small_net(layout="nhwc"), None, "nchw")


def test_where_the_graph_does_not_say_it_asks():
    model = build("net (float[1,3,4,5] x) => (float[1,3,4,5] y) { y = Relu(x) }")
    with pytest.raises(Refused, match=r"input\.layout"):
        settle(model, None, None)
    assert settle(model, None, "nhwc")[0].layout == "nhwc"


def test_two_images_need_a_name():
    model = build(
        """net (float[1,3,4,5] left, float[1,3,4,5] right) => (float[?,?,?,?] y) {
            s = Add(left, right)  y = Conv(s, w)
        }""",
        w=random(2, 3, 1, 1),
    )
    with pytest.raises(Refused, match="several image inputs"):
        settle(model, None, None)
    with pytest.raises(Refused, match='the nearest is "right"'):
        settle(model, "rigth", None)
    assert settle(model, "right", None)[0].name == "right"


def test_an_outputs_layout_is_followed_backwards():
    model = build(
        "net (float[1,3,4,5] x) => (float[?,?,?,?] y) { c = Conv(x, w)  y = Transpose<perm=[0,2,3,1]>(c) }",
        w=random(2, 3, 1, 1),
    )
    (output,) = describe(model)[1]
    assert (output.layout, output.sizes_of_dim) == ("nhwc", (2, 5, 4, 1))


@pytest.mark.parametrize(
    ("body", "layout"),
    [
        ("one = Squeeze<axes=[0]>(x)  less = Neg(one)  p = Unsqueeze<axes=[0]>(less)", "nchw"),
        ("c = Gather<axis=1>(x, zero)  u = Unsqueeze<axes=[1]>(c)  p = Concat<axis=1>(u, u, u)", "nchw"),
        ("c = Gather<axis=3>(x, zero)  u = Unsqueeze<axes=[1]>(c)  p = Concat<axis=1>(u, u, u)", "nhwc"),
        ("p = Reshape(x, scrambled)", None),
    ],
)
def test_axes_are_followed_where_the_batch_or_the_channels_are_picked_apart(body, layout):
    model = build(
        f"net (float[1,3,4,3] x) => (float[?,?,?,?] y) {{ {body}  y = Conv(p, w) }}",
        w=random(2, 3, 1, 1),
        zero=np.array(0),
        scrambled=np.array([1, 3, 2, 6]),
    )
    assert describe(model)[0][0].layout == layout
