"""What has no equal form is refused by name, never passed on."""

from unittest.mock import Mock

import onnx
import pytest

from pipeline.errors import Refused
from pipeline.stages.lower.rule import Site
from pipeline.stages.lower.stage import findings, lower
from tests.stages.lower.cases import EMPTY, NORM, case
from tests.support import build

BRANCH = "b () => (float z) { z = Relu(x) }"

# A case's name is what the message must say.
REFUSED = [
    case('GridSample "y": has no equal form', "", "y = GridSample(x, g)", opset=16, g=(1, 3, 3, 2)),
    case(
        'If "y": is in no operator list',
        "",
        f"m = ReduceMax<keepdims=0>(x); c = Cast<to=9>(m); y = If<then_branch={BRANCH}, else_branch={BRANCH}>(c)",
    ),
    case(
        'NonMaxSuppression "k": .*documented.*outputs.cut to "auto"',
        "",
        "k = NonMaxSuppression(x, s); y = Cast<to=1>(k)",
        (1, 6, 4),
        s=(1, 1, 6),
    ),
    case('NonZero "k": .*depends on the picture', "", "k = NonZero(x); y = Cast<to=1>(k)"),
    case(
        'the attribute "reduction"',
        "",
        'y = ScatterND<reduction="add">(x, i, u)',
        (2, 3),
        16,
        i=[[0]],
        u=(1, 3),
    ),
    case('Relu "r": .* of type int32', "", "i = Cast<to=6>(x); r = Relu(i); y = Cast<to=1>(r)", opset=14),
    case('Cast "h": .* of type bfloat16', "", "h = Cast<to=16>(x); y = Cast<to=1>(h)", opset=13),
    case('of the domain "com.microsoft"', "", "y = com.microsoft.FastGelu(x)"),
    case(
        "training mode", "", "y, p, q = BatchNormalization<training_mode=1>(x, s, b, m, v)", opset=15, **NORM
    ),
    case("training mode", "", "y = Dropout(x, r, t)", opset=13, r=0.5, t=True),
    case("second output in use", "", "n, y = LayerNormalization(x, s)", opset=17, s=(10,)),
    case("makes an empty tensor", "", "y = Reshape<allowzero=1>(x, s)", (0, 2), 14, s=[2, 0]),
    case("takes a diagonal", "", 'y = Einsum<equation="bii->bi">(x)', (1, 3, 3), 12),
    case("uses is_causal", "", "y = Attention<is_causal=1>(x, x, x)", opset=23),
    case(
        "crops by its roi",
        "",
        'y = Resize<coordinate_transformation_mode="tf_crop_and_resize">(x, r, e, s)',
        r=[0, 0, 0.2, 0.2, 1, 1, 0.8, 0.8],
        e=EMPTY,
        s=[1, 4, 3, 3],
    ),
    case("computes its bounds", "", "i = Cast<to=7>(x); y = Slice(x, i, e)", (1,), e=[1]),
    case("computes its weights", "", "r = Relu(x); y = Conv(x, r)"),
    case("works on volumes", "", "y = Conv(x, w)", (1, 2, 4, 5, 6), w=(3, 2, 2, 3, 3)),
    case('TopK "y": has no rule in Khadas.*\\(read\\)', "", "y, i = TopK(x, k)", k=[3]),
    case('MaxRoiPool "y": has no rule in Khadas', "", "y = MaxRoiPool<pooled_shape=[2,2]>(x, r)", r=(1, 5)),
    case("has its indices in use", "", "p, i = MaxPool<kernel_shape=[2,2]>(x); y = Cast<to=1>(i)"),
    case(
        "second output in use",
        "",
        "p, i = MaxPool<kernel_shape=[1,2,2]>(x); y = Cast<to=1>(i)",
        (1, 2, 3, 4, 4),
    ),
    case(
        "asks for tensor 4 of a sequence of 4",
        "",
        "s = SplitToSequence<axis=1>(x); y = SequenceAt(s, i)",
        i=4,
    ),
    case('SplitToSequence "s": has no rule', "", "s = SplitToSequence(x); y = ConcatFromSequence<axis=1>(s)"),
    case("has its mask in use", "", "d, m = Dropout(x); y = Cast<to=1>(m)"),
    case('CumSum "s": of integers', "", "i = Cast<to=7>(x); s = CumSum(i, a); y = Cast<to=1>(s)", a=1),
    case("of more than 8192 values", "", "y = CumSum(x, a)", (1, 8193), a=1),
    case("makes an empty tensor", "", "y = Slice(x, a, b, c, d)", a=[1], b=[2], c=[3], d=[-1]),
    case("is recurrent", "", "y = GRU<hidden_size=3>(x, w, r)", (5, 1, 8), w=(1, 9, 8), r=(1, 9, 3)),
    case('Round "y": has no rule in acuitylite 6.6.0', "", "y = Round(x)"),
    case('Sinh "a" \\(and 1 more\\): has no rule', "", "a = Sinh(x); y = Sinh(a)"),
    case("do not fit together", "", "y = MaxPool<kernel_shape=[2,2], strides=[0,0], ceil_mode=1>(x)"),
]


@pytest.mark.parametrize("example", REFUSED, ids=lambda example: example.body[:40])
def test_refused(example):
    model = example.model()
    with pytest.raises(Refused, match=example.name) as refusal:
        lower(model)
    assert "outputs.cut" in str(refusal.value) or "export the model" in str(refusal.value)
    assert any(finding.action != "rewrite" for finding in findings(model))


def test_one_message_names_every_kind_of_obstacle():
    model = case("", "", "a = Sinh(x); b = HardSwish(a); y = Round(b)", opset=14).model()
    with pytest.raises(Refused) as refusal:
        lower(model)
    assert [line.partition(":")[0] for line in str(refusal.value).splitlines()] == ['Sinh "a"', 'Round "y"']


def test_findings_with_free_sizes_tell_undecided_from_refused():
    model = build(
        """g (float[N,4,H,W] x) => (float y) {
            h = HardSwish(x)
            s = Shape<start=0>(h)
            z = Mul(s, two)
            r = Resize(h, "", "", z)
            p = MaxPool<kernel_shape=[3,3], ceil_mode=1>(r)
            y = Sinh(p)
        }""",
        18,
        two=[1, 1, 2, 2],
    )
    assert [(found.action, found.op, found.nodes) for found in findings(model)] == [
        ("rewrite", "HardSwish", ("h",)),
        ("undecided", "Resize", ("r",)),
        ("undecided", "MaxPool", ("p",)),
        ("refuse", "Sinh", ("y",)),
    ]


@pytest.mark.parametrize("opset", [7, 11, 20, 99])
def test_findings_never_raise(opset):
    """Every operator, with no attributes, one input and no shapes."""
    x = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, None if opset % 2 else [1, 2, 3, 4])
    stuck = set()
    for name in {schema.name for schema in onnx.defs.get_all_schemas()}:
        node = onnx.helper.make_node(name, ["x"], ["y"])
        graph = onnx.helper.make_graph([node], "g", [x], [onnx.ValueInfoProto(name="y")])
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", opset)])
        stuck.update(name for found in findings(model) if found.action == "refuse")
    assert {"GridSample", "NonMaxSuppression", "Einsum", "Conv"} <= stuck
    assert "Relu" not in stuck


@pytest.mark.parametrize("fault", [AttributeError, TypeError, IndexError, ValueError])
@pytest.mark.parametrize("job", [lower, findings])
def test_a_fault_in_a_rule_is_not_blamed_on_the_model(monkeypatch, job, fault):
    monkeypatch.setattr(Site, "rank", Mock(side_effect=fault))
    with pytest.raises(fault):
        job(case("", "", "y = Softmax(x)").model())
