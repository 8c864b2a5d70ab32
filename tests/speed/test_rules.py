"""Each rule is exact where it fires, and leaves alone what only looks like its case."""

from collections import Counter

import numpy as np
import pytest

from pipeline.quantize.network import Network
from pipeline.stages.lower.stage import lower
from pipeline.stages.speed.stage import RULES
from pipeline.targets.chips import A311D
from pipeline.targets.timing.estimate import estimate
from tests.quantize.nets import quantized
from tests.speed.networks import filters, ints, lowered, shufflenet, slices_of
from tests.support import noise_for, outputs_of, random

BY_NAME = {rule.name: rule for rule in RULES}
SWAP = np.eye(3, dtype=np.float32)[::-1, :, None, None] / 57


def rewritten(model, *names):
    new = model
    for name in names:
        new, count = BY_NAME[name].rewrite(new, A311D.timing)
        assert count, f"{name} did not fire"
    assert_same(model, new)
    assert estimate(new, A311D.timing).cycles < estimate(model, A311D.timing).cycles
    return Counter(node.op_type for node in new.graph.node)


def assert_same(model, new):
    assert (new.graph.input, new.graph.output) == (model.graph.input, model.graph.output)
    feeds = noise_for(model)
    for wanted, got in zip(outputs_of(model, feeds), outputs_of(new, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, atol=2e-5 * np.abs(wanted).max())


def is_left_alone(model, name):
    return BY_NAME[name].rewrite(model, A311D.timing) == (model, 0)


FOCUS_FORMS = {
    "slices": slices_of("x"),
    "space to depth": ("blocks = SpaceToDepth<blocksize=2>(x)", {}),
    "pixel unshuffle": (
        "r = Reshape(x, six) t = Transpose<perm=[0,1,3,5,2,4]>(r) blocks = Reshape(t, four)",
        {"six": ints(1, 3, 32, 2, 48, 2), "four": ints(1, 12, 32, 48)},
    ),
}


@pytest.mark.parametrize("form", FOCUS_FORMS)
def test_focus_becomes_a_conv(form):
    body, constants = FOCUS_FORMS[form]
    model = lowered(f"{body} y = Conv<pads=[1,1,1,1]>(blocks, w)", w=filters(8, 12, 3, 3), **constants)
    new, _ = BY_NAME["focus"].rewrite(model, A311D.timing)
    assert_same(model, new)
    assert [node.op_type for node in new.graph.node] == ["Conv", "Conv"]


def test_quarters_of_the_picture_are_no_focus():
    model = lowered(
        "r = Reshape(x, six) t = Transpose<perm=[0,1,2,4,3,5]>(r) q = Reshape(t, four) y = Conv(q, w)",
        six=ints(1, 3, 2, 32, 2, 48),
        four=ints(1, 12, 32, 48),
        w=filters(8, 12, 1, 1),
    )
    assert is_left_alone(model, "focus")


def test_channel_order_passes_through_focus_into_the_first_conv():
    body, constants = slices_of("c")
    model = lowered(
        f"c = Conv(x, swap) {body} y = Conv<pads=[1,1,1,1]>(blocks, w)",
        swap=SWAP,
        w=filters(8, 12, 3, 3),
        **constants,
    )
    assert rewritten(model, "focus", "colour") == {"Conv": 2}


@pytest.mark.parametrize(("mean", "pad", "merges"), [(0, 1, True), (2, 0, True), (2, 1, False)])
def test_a_mean_stays_in_front_of_a_conv_that_pads(mean, pad, merges):
    model = lowered(
        f"c = Conv(x, swap, mean) y = Conv<pads={[pad] * 4}, strides=[2,2]>(c, w)",
        swap=SWAP,
        mean=np.float32([1, 2, 3]) * mean,
        w=filters(8, 3, 3, 3),
    )
    assert rewritten(model, "colour") == {"Conv": 1} if merges else is_left_alone(model, "colour")


def bordered(rest, top=0, bottom=24, right=0, value=(1, 2, 3), **weights):
    def block(height, width):
        return np.broadcast_to(np.float32(value)[:, None, None], (1, 3, height, width)).copy()

    rows = ", ".join(["top"] * bool(top) + ["x", "bottom"])
    body = (
        f"rows = Concat<axis=2>({rows}) p = Concat<axis=3>(rows, right)"
        if right
        else f"p = Concat<axis=2>({rows})"
    )
    blocks = {"top": block(top, 96), "bottom": block(bottom, 96), "right": block(64 + top + bottom, right)}
    return lowered(f"{body} {rest}", **{name: one for name, one in blocks.items() if one.size}, **weights)


@pytest.mark.parametrize("widths", [{}, {"top": 3, "right": 5}, {"value": (0, 0, 0)}])
def test_padding_becomes_a_convs_own(widths):
    model = bordered("y = Conv<pads=[1,1,1,1]>(p, w)", w=filters(8, 3, 3, 3), **widths)
    assert set(rewritten(model, "padding")) == {"Conv"}


def test_padding_shares_its_convs_with_focus_and_the_mean():
    body, constants = slices_of("c")
    model = bordered(
        f"c = Conv(p, swap, mean) {body} y = Conv<pads=[1,1,1,1]>(blocks, w)",
        top=12,
        swap=SWAP,
        mean=random(3),
        w=filters(8, 12, 3, 3),
        **constants,
    )
    assert rewritten(model, "focus", "padding") == {"Conv": 3}


def test_padding_that_the_cores_would_copy_or_that_varies_stays():
    assert is_left_alone(bordered("y = Conv(p, w)", top=12, w=filters(8, 3, 3, 3)), "padding")
    model = lowered("p = Concat<axis=2>(x, b) y = Conv(p, w)", b=random(1, 3, 8, 96), w=filters(8, 3, 3, 3))
    assert is_left_alone(model, "padding")


@pytest.mark.parametrize(("channels", "multiplier"), [(192, 1), (170, 1), (128, 2)])
def test_a_wide_depthwise_conv_is_split_with_its_relu(channels, multiplier):
    model = lowered(
        f"d = Conv<group={channels}, dilations=[4,4], pads=[4,4,4,4]>(x, w, b) y = Relu(d)",
        (1, channels, 33, 33),
        w=filters(channels * multiplier, 1, 3, 3),
        b=random(channels * multiplier),
    )
    ops = rewritten(model, "depthwise")
    assert ops["Conv"] == ops["Relu"] > 2


def test_a_narrow_depthwise_conv_stays():
    assert is_left_alone(
        lowered("y = Conv<group=32>(x, w)", (1, 32, 20, 20), w=filters(32, 1, 3, 3)), "depthwise"
    )


def pooled(*kernels):
    pools = " ".join(
        f"p{at} = MaxPool<kernel_shape={[size] * 2}, pads={[size // 2] * 4}>(x)"
        for at, size in enumerate(kernels)
    )
    return lowered(f"{pools} y = Concat<axis=1>({', '.join(f'p{at}' for at in range(len(kernels)))})")


def test_pools_build_on_each_other():
    assert rewritten(pooled(13, 5, 9), "pools")["MaxPool"] == 3
    assert rewritten(pooled(9, 9), "pools")["MaxPool"] == 1
    assert is_left_alone(pooled(5), "pools")


@pytest.mark.parametrize("slope", [1 / 6, 0.2])
def test_only_a_true_hard_swish_is_spelled_for_the_importers(slope):
    model = lowered(
        f"c = Conv(x, w) g = HardSigmoid<alpha={slope}>(c) y = Mul(g, c)", w=3 * filters(8, 3, 1, 1)
    )
    assert is_left_alone(model, "hard-swish") if slope == 0.2 else rewritten(model, "hard-swish")["Clip"] == 1


@pytest.mark.parametrize(
    ("other", "copies"), [("b = Conv(r, w2)", True), ("b = MaxPool<kernel_shape=[1,1]>(r)", False)]
)
def test_a_relu_is_copied_by_a_conv_only_where_it_is_joined_to_signed_values(other, copies):
    model = lowered(
        f"c = Conv(x, w) r = Relu(c) {other} j = Concat<axis=1>(r, b) y = Conv(j, head)",
        w=filters(16, 3, 3, 3),
        w2=filters(16, 16, 1, 1),
        head=filters(4, 32, 1, 1),
    )
    assert rewritten(model, "joins")["Conv"] == 4 if copies else is_left_alone(model, "joins")


def test_a_factor_goes_into_the_weights():
    model = lowered("c = Conv(x, w) y = Mul(c, gains)", w=filters(8, 3, 1, 1), gains=random(8, 1, 1))
    assert rewritten(model, "factors") == {"Conv": 1}


@pytest.mark.parametrize("activation", ["LeakyRelu<alpha=0.1>(c)", "PRelu(c, slopes)"])
@pytest.mark.parametrize(
    "reader", ["y = Conv(a, w2)", "y = Conv<group=16>(a, each)", "y = Add(a, c0)", "y = Identity(a)"]
)
def test_leaky_relus_leave_the_slow_engines(activation, reader):
    model = lowered(
        f"c0 = Conv(x, w0) c = Conv(c0, w1, b) a = {activation} {reader}",
        w0=filters(16, 3, 1, 1),
        w1=filters(16, 16, 1, 1),
        b=random(16),
        slopes=np.float32([0, -0.5, 1.5, 0.25] * 4).reshape(16, 1, 1),
        w2=filters(8, 16, 3, 3),
        each=filters(16, 1, 3, 3),
    )
    assert not rewritten(model, "leaky").keys() & {"LeakyRelu", "PRelu"}


def test_a_leaky_relu_stays_where_doubling_its_conv_costs_more_or_its_input_is_needed():
    heavy = lowered("c = Conv(x, w) y = LeakyRelu(c)", (1, 256, 13, 13), w=filters(256, 256, 3, 3))
    needed = lowered("c = Conv(x, w) y = LeakyRelu(c)", outputs="y c", w=filters(16, 3, 1, 1))
    assert is_left_alone(heavy, "leaky") and is_left_alone(needed, "leaky")


@pytest.mark.parametrize(("activation", "rule"), [("LeakyRelu", "leaky"), ("Relu", "shuffles")])
def test_shuffles_and_splits_go_into_the_weights(activation, rule):
    assert set(rewritten(shufflenet(activation), rule)) == {"Conv", "Relu", "Concat"}


def test_a_shuffle_of_rows_is_no_shuffle_of_channels():
    model = lowered(
        "r = Reshape(x, five) t = Transpose<perm=[0,1,3,2,4]>(r) s = Reshape(t, four) y = Conv(s, w)",
        five=ints(1, 3, 2, 32, 96),
        four=ints(1, 3, 64, 96),
        w=filters(8, 3, 1, 1),
    )
    assert is_left_alone(model, "shuffles")


def random_graph(seed):
    """Convs, activations, parts and joins of channels, wired at random. Any tensor may be an output too."""
    choose, widths, lines, constants = np.random.default_rng(seed), {"x": 8}, [], {"one": ints(1)}
    for n in range(14):
        source, other = (choose.choice(list(widths)[-5:]) for _ in range(2))
        width, name = widths[source], f"t{n}"
        match choose.choice(["conv", "conv", "join", "slice", "split", "gather", "add"]):
            case "join" if source != other:
                lines.append(f"{name} = Concat<axis=1>({source}, {other})")
                width += widths[other]
            case "slice" if width > 3:
                constants[f"end{n}"] = ints(width - 1)
                lines.append(f"{name} = Slice({source}, one, end{n}, one)")
                width -= 2
            case "split" if width > 3:
                lines.append(f"{name}a, {name} = Split<axis=1, split=[2, {width - 2}]>({source})")
                widths[f"{name}a"], width = 2, width - 2
            case "gather":
                constants[f"picks{n}"] = choose.integers(0, width, width)
                lines.append(f"{name} = Gather<axis=1>({source}, picks{n})")
            case "add" if width == widths[other]:
                lines.append(f"{name} = Add({source}, {other})")
            case _:
                constants[f"w{n}"], width = filters(8, width, 3, 3, seed=n), 8
                activation = choose.choice(["LeakyRelu", "LeakyRelu", "Relu", "Sigmoid"])
                lines.append(f"c{n} = Conv<pads=[1,1,1,1]>({source}, w{n}) {name} = {activation}(c{n})")
        widths[name] = width
    outputs = {*list(widths)[-2:], choose.choice(list(widths)[1:])}
    return lowered(" ".join(lines), (1 + seed % 2, 8, 48, 48), " ".join(sorted(outputs)), **constants)


def test_random_graphs_keep_their_values():
    fired = Counter()
    for seed in range(24):
        model = random_graph(seed)
        for name in ("leaky", "shuffles"):
            new, count = BY_NAME[name].rewrite(model, A311D.timing)
            assert_same(model, lower(new)[0])
            fired[name] += bool(count)
    assert min(fired.values()) > 12


MEANS = ["ReduceMean<axes=[2,3]>", "GlobalAveragePool", "AveragePool<kernel_shape=[12,14]>"]


@pytest.mark.parametrize("mean", MEANS)
def test_a_global_mean_becomes_a_conv_and_stays_one_layer_for_tuning(mean, monkeypatch):
    model = lowered(
        f"a = Conv(x, w) m = {mean}(a) y = Conv(m, v)",
        (1, 3, 12, 14),
        w=filters(256, 3, 1, 1),
        v=filters(4, 256, 1, 1),
    )
    assert rewritten(model, "means") == {"Conv": 3, "Reshape": 2, "Transpose": 1}
    new = BY_NAME["means"].rewrite(model, A311D.timing)[0]
    assert [layer.op for layer in Network(new).layers] == ["Conv", "GlobalAveragePool", "Conv"]
    # The toolkit stores each tensor on the way, and so needs its range.
    monkeypatch.setattr("pipeline.quantize.steps.is_better", lambda *_: True)
    tuned = quantized(lower(new)[0], tune=True, has_int16=False)
    assert (tuned.ranges.tensors["m_cells"], tuned.ranges.tensors["m_mean"]) == tuple(
        map(tuned.ranges.tensors.get, "am")
    )


@pytest.mark.parametrize(
    "body",
    [
        "a = Conv(x, w) y = GlobalAveragePool(a)",
        "a = Conv(x, w) m = ReduceMean<axes=[3]>(a) y = Conv(m, v)",
        "a = Conv(x, w) m = AveragePool<kernel_shape=[60,90], strides=[60,90]>(a) y = Conv(m, v)",
    ],
)
def test_a_last_mean_and_one_of_a_part_stay(body):
    assert is_left_alone(lowered(body, w=filters(8, 3, 1, 1), v=filters(4, 8, 1, 1)), "means")
