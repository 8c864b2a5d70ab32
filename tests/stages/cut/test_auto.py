import numpy as np
import pytest

from pipeline.errors import CheckFailed
from pipeline.graph.ports import shape_of
from pipeline.verify.checks import check_same
from tests.stages.cut import heads
from tests.stages.cut.heads import ends, filters, floats, ints, tail_ops, verified_cut
from tests.support import build, noise_for, random


def test_boxes_and_scores_are_parted():
    outcome = verified_cut(heads.boxes_and_scores())
    assert ends(outcome) == ["boxes", "logits"]
    assert "unlike ranges" in outcome.notes[0]


@pytest.mark.parametrize("in_place", [False, True])
def test_a_decoded_yolox_ends_at_its_convs(in_place):
    assert ends(verified_cut(heads.decoded_yolox(in_place))) == ["box", "obj", "cls"]


@pytest.mark.parametrize("projection", ["Conv", "MatMul"])
def test_dfl_is_decoding_and_not_a_layer(projection):
    outcome = verified_cut(heads.yolov8(projection))
    assert ends(outcome) == ["box0", "cls0", "box1", "cls1"]
    assert not outcome.warnings


def test_nms_and_its_preparation_leave():
    outcome = verified_cut(heads.with_nms())
    assert ends(outcome) == ["box", "cls"]
    assert "NMS" in outcome.notes[0]
    assert shape_of(outcome.claim.tail.graph.output[0]) == shape_of(heads.with_nms().graph.output[0])


def test_layers_behind_nms_leave_with_a_warning():
    outcome = verified_cut(heads.with_nms("y = MatMul(kept, fc)", "float y", fc=random(4, 3)))
    assert ends(outcome) == ["box", "cls"]
    assert 'from MatMul "y" on' in outcome.warnings[0]


@pytest.mark.parametrize(
    "ending",
    [
        "y = Identity(c)",
        "y = Sigmoid(c)",
        "p = GlobalAveragePool(c)  f = Flatten(p)  l = Gemm(f, fc)  y = Softmax(l)",
        "big = Resize(c, none, twice)  labels = ArgMax<axis=1>(big)  y = Cast<to=1>(labels)",
        "scaled = Mul(c, channels)  y = Add(scaled, channels)",
        "last = Transpose<perm=[0,2,3,1]>(c)  y = Add(last, bias)",
        "d = Conv(x, v)  y = Concat<axis=1>(c, d)",
        "d = Conv(x, v)  p = Sigmoid(c)  q = Sigmoid(d)  y = Concat<axis=1>(p, q)",
        "e = Exp(c)  placed = Add(e, grid)  y = Conv(placed, again)",
        "y = Add(c, x)",
        "unused = Exp(c)  y = Relu(c)",
    ],
)
def test_nothing_to_cut(ending):
    model = build(
        f"g (float[1,3,4,6] x) => (float y) {{ c = Conv(x, w)  {ending} }}",
        w=filters(3),
        v=filters(3, seed=1),
        again=filters(2),
        fc=random(3, 5),
        none=floats(),
        twice=floats(1, 1, 2, 2),
        channels=random(3, 1, 1),
        bias=random(3),
        grid=random(4, 6),
    )
    outcome = verified_cut(model)
    assert outcome.model is model
    assert outcome.claim.tail is None


@pytest.mark.parametrize(
    "finish", ["h = Relu(c)", "s = Sigmoid(c)  h = Mul(c, s)", "b = Add(c, bias)  h = LeakyRelu(b)"]
)
def test_a_layer_keeps_its_activation(finish):
    model = build(
        f"g (float[1,3,4,6] x) => (float y) {{ c = Conv(x, w)  {finish}  f = Flatten(h)  y = Exp(f) }}",
        w=filters(2),
        bias=random(2, 1, 1),
    )
    assert ends(verified_cut(model)) == ["h"]


def test_peak_finding_leaves_with_its_pool():
    model = build(
        """g (float[1,3,4,6] x) => (float y) {
            c = Conv(x, w)  heat = Sigmoid(c)  most = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(heat)
            peak = Equal(heat, most)  mask = Cast<to=1>(peak)  y = Mul(heat, mask) }""",
        w=filters(2),
    )
    assert ends(verified_cut(model)) == ["c"]


def test_an_output_that_needs_no_tail_passes_through():
    model = build(
        """g (float[1,3,4,6] x) => (float scores, float boxes, float c) {
            c = Conv(x, w)  boxes = Add(c, grid)  l = Conv(x, w)  scores = Sigmoid(l) }""",
        w=filters(2),
        grid=random(1, 2, 4, 6),
    )
    outcome = verified_cut(model)
    assert ends(outcome) == ["scores", "c"]
    assert tail_ops(outcome) == ["Add"]


@pytest.mark.parametrize(("bulk", "end"), [((-60, -10), "scores"), ((-9, -5), "logits")])
def test_the_side_of_a_sigmoid_is_simulated(bulk, end):
    model = build(
        """g (float[1,1,20,30] x) => (float y) {
            logits = Conv(x, same)  scores = Sigmoid(logits)  boxes = Conv(x, w)
            y = Concat<axis=1>(boxes, scores) }""",
        same=np.ones((1, 1, 1, 1), np.float32),
        w=filters(4, 1),
    )
    rng = np.random.default_rng(0)
    logits = rng.uniform(*bulk, (1, 1, 20, 30)).astype(np.float32)
    logits[0, 0, 0, :5] = rng.uniform(0, 4, 5)
    outcome = verified_cut(model, samples=[{"x": logits}])
    assert ends(outcome) == ["boxes", end]
    assert "RMS error" in outcome.notes[-1]


def measuring(size, measured):
    return build(
        f"""g (float[1,3,{size}] x) => (float y) {{
            c = Conv(x, w)  shape = Shape({measured})  lengths = Cast<to=1>(shape)
            height = Gather(lengths, two)
            flat = Reshape(c, rows)  grown = Exp(flat)  y = Mul(grown, height) }}""",
        w=filters(2),
        two=np.int64(2),
        rows=ints(1, 2, -1),
    )


@pytest.mark.parametrize(("measured", "expected"), [("c", ["c"]), ("x", ["c", "shape"])])
def test_free_sizes_stay_free(measured, expected):
    samples = [{"x": random(1, 3, 4, 6)}, {"x": random(1, 3, 7, 5)}]
    assert ends(verified_cut(measuring("h,w", measured), samples=samples)) == expected


def test_a_fixed_size_reaches_the_tail_as_a_constant():
    assert ends(verified_cut(measuring("4,6", "x"))) == ["c"]


def test_a_second_input_reaches_the_tail():
    model = build(
        """g (float[1,3,4,6] x, float[1] scale) => (float y) {
            c = Conv(x, w)  e = Exp(c)  y = Div(e, scale) }""",
        w=filters(2),
    )
    assert ends(verified_cut(model)) == ["c", "scale_passed"]


def test_a_branch_may_read_the_head():
    model = build(
        """g (float[1,3,4,6] x) => (float y) {
            c = Conv(x, w)  d = Conv(x, w)  most = ReduceMax<keepdims=0>(c)  any = Greater(most, zero)
            y = If(any) <then_branch = yes () => (float[1,2,4,6] a) { a = Neg(d) },
                         else_branch = no () => (float[1,2,4,6] b) { b = Add(d, zero) }> }""",
        w=filters(2),
        zero=np.float32(0),
    )
    outcome = verified_cut(model)
    assert ends(outcome) == ["c", "d"]
    assert "If" in tail_ops(outcome)


def test_a_model_without_layers_keeps_its_first_nodes():
    model = build(
        """g (float[1,3,4,6] x) => (float y) {
            boxes = Mul(x, side)  scores = Sigmoid(x)  y = Concat<axis=1>(boxes, scores) }""",
        side=np.float32(200),
    )
    assert ends(verified_cut(model)) == ["boxes", "scores"]


def test_a_wrong_tail_is_caught():
    model = heads.boxes_and_scores()
    outcome = verified_cut(model)
    next(node for node in outcome.claim.tail.graph.node if node.op_type == "Sigmoid").op_type = "HardSigmoid"
    with pytest.raises(CheckFailed, match="scores"):
        check_same(model, outcome.model, outcome.claim, [noise_for(model)])


def test_the_same_model_gives_the_same_bytes():
    one, other = (verified_cut(heads.yolov8()) for _ in range(2))
    assert one.model.SerializeToString() == other.model.SerializeToString()
    assert one.claim.tail.SerializeToString() == other.claim.tail.SerializeToString()
