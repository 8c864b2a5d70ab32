from dataclasses import replace

import numpy as np
import onnx
import pytest

from pipeline.errors import Refused
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.simulate import simulation
from pipeline.targets.absorb import absorb
from pipeline.targets.encoding import Encoding
from tests.quantize.nets import everything, integers, kernel, net, pictures, quantized, uneven, worst
from tests.support import outputs_of, random


def ranges_of(model):
    network = Network(absorb(model))
    return toolkit_ranges(network, observe(network, pictures(model, 2), pixel_input=False), "uint8").tensors


@pytest.mark.parametrize(
    ("low", "high", "dtype", "scale", "zero_point"),
    [
        (-1.0, 0.9765625, "uint8", 0.00775123, 129),  # the vendor's worked examples
        (0, 6.88, "int8", 2**-4, 0),
        (-19.33, 3, "int16", 2**-10, 0),
        (0, 1.0, "int16", 2**-15, 0),
        (3, 255, "uint8", 1, 0),
    ],
)
def test_encodings_follow_the_vendors_rules(low, high, dtype, scale, zero_point):
    encoding = Encoding.for_range(low, high, dtype)
    assert (encoding.scale, encoding.zero_point) == (pytest.approx(scale), zero_point)
    values = 20 * random(100)
    assert np.array_equal(encoding.rounded(values), encoding.dequantize(encoding.quantize(values)))


@pytest.mark.parametrize("quantization", ["uint8", "int8", "int16"])
def test_the_simulation_equals_integer_arithmetic(quantization):
    weight, bias = kernel(4, 3, 1, 1), random(4)
    model = net(
        "g (float[1,3,6,8] x) => (float[1,4,6,8] y) { a = Conv(x, w, b) y = Relu(a) }", w=weight, b=bias
    )
    result = quantized(model, tune=False, quantization=quantization)

    seen = pictures(model, 8)
    source = Encoding.for_range(np.min(seen), np.max(seen), quantization)
    stored = Encoding.for_range(weight.min(), weight.max(), quantization)
    output = Encoding.for_range(0, max(outputs_of(model, {"x": x})[0].max() for x in seen), quantization)
    x = pictures(model, 1, seed=2)[0]
    sums = np.einsum(
        "oi,nihw->nohw",
        stored.quantize(weight[..., 0, 0]).astype(int) - stored.zero_point,
        source.quantize(x).astype(int) - source.zero_point,
    )
    step = source.scale * stored.scale
    wanted = output.rounded(np.maximum((sums + np.rint(bias / step)[:, None, None]) * step, 0))
    (got,) = outputs_of(result.sim, {"x": x})
    assert np.mean(np.abs(got - wanted) < output.scale / 100) > 0.98  # float32 may break a tie otherwise
    assert result.delivered.encodings["x"] == source
    assert result.delivered.encodings["y"].scale == pytest.approx(output.scale)


@pytest.mark.parametrize("quantization", ["uint8", "int16"])
def test_the_simulation_is_a_valid_model_with_the_same_ports(quantization):
    model = everything()
    result = quantized(model, tune=False, pixels=True, quantization=quantization, count=2, has_int16=False)
    onnx.checker.check_model(result.sim, full_check=True)
    assert result.sim.graph.input == model.graph.input
    assert result.sim.graph.output == model.graph.output
    assert set(result.delivered.encodings) == {"x", "map"}  # a final Softmax stays float


def test_pixels_are_stored_as_they_are():
    result = quantized(everything(), tune=True, pixels=True, count=2, has_int16=False)
    assert result.delivered.encodings["x"] == Encoding("uint8", 1.0, 0)


def test_ranges_are_shared_as_in_the_toolkit():
    ranges = ranges_of(
        net(
            """g (float[1,4,6,8] x) => (float[1,16,6,8] y) {
                a = Conv(x, small)
                peaks = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(a)
                b = Conv(x, small)
                positive = Relu(b)
                c = Conv(x, large)
                inner = Concat<axis=1>(peaks, positive, c)
                d = Conv(x, huge)
                y = Concat<axis=1>(inner, d)
            }""",
            small=kernel(4, 4, 1, 1),
            large=10 * kernel(4, 4, 1, 1),
            huge=100 * kernel(4, 4, 1, 1),
        )
    )
    assert ranges["a"] == ranges["peaks"] == ranges["c"] == ranges["inner"]
    assert ranges["b"] == ranges["positive"] == (0, ranges["inner"][1])
    assert ranges["y"] == ranges["d"] != ranges["inner"]  # a converter stands between two Concats


def test_what_the_toolkit_fuses_is_not_stored():
    stored = set(ranges_of(everything()))
    assert {"normed", "e", "f", "excited", "logits"} <= stored
    assert not {"a", "wide", "shifted", "gate", "product", "o", "odds"} & stored
    assert "a_gate" not in ranges_of(uneven("silu"))
    assert "a_gate" in ranges_of(uneven("hardswish"))


def test_a_sigmoid_that_is_read_twice_is_no_swish():
    model = net("g (float[1,2,4,4] x) => (float[1,2,4,4] y) { s = Sigmoid(x) m = Mul(x, s) y = Add(m, s) }")
    assert "s" in ranges_of(model)


def test_layers_in_int16_lose_less_and_the_rest_stays_in_8_bits():
    model = uneven("silu")
    network, (x,) = Network(model), pictures(model, 1)
    ranges = toolkit_ranges(network, observe(network, [x], pixel_input=False), "uint8")
    wanted, plain, hybrid = (
        outputs_of(runs, {"x": x})[0]
        for runs in (
            model,
            simulation(network, ranges),
            simulation(network, replace(ranges, int16_layers=tuple("abc"))),
        )
    )
    assert np.linalg.norm(hybrid - wanted) < np.linalg.norm(plain - wanted) / 5
    assert len(np.unique(hybrid)) <= 256


def test_an_infinite_tensor_is_refused_by_name():
    model = net("g (float[1,1,4,4] x) => (float[1,1,4,4] y) { huge = Exp(x) y = Sigmoid(huge) }")
    with pytest.raises(Refused, match=r'"huge" is infinite.*outputs\.cut'):
        quantized(model, tune=False, pixels=True)


def test_labels_as_an_output_are_left_alone():
    model = net(
        "g (float[1,3,6,8] x) => (int64[1,1,6,8] y) { a = Conv(x, w) y = ArgMax<axis=1>(a) }",
        w=kernel(4, 3, 1, 1),
    )
    result = quantized(model, tune=True)
    assert set(result.delivered.encodings) == {"x"}
    assert result.accuracy.blame[0].tensor in ("a", "x")


def test_shapes_that_depend_on_values_are_simulated_and_no_more():
    model = net(
        """g (float[1,3,6,8] x) => (int64[4,?] y) { a = Conv(x, w) b = Relu(a) y = NonZero(b) }""",
        w=kernel(4, 3, 1, 1),
    )
    accuracy = quantized(model, tune=True).accuracy
    assert worst(accuracy.plain) > 0
    assert accuracy.tuned is None
    assert "outputs.cut" in " ".join(accuracy.advice)


def test_a_batch_and_constants_in_nodes():
    model = net(
        """g (float[2,3,6,8] x) => (float[2,192] y) {
            a = Conv(x, w)
            b = Relu(a)
            c = Conv(b, v)
            half = Constant<value = float {0.5}>()
            d = Sub(c, half)
            y = Reshape(d, flat)
        }""",
        w=kernel(4, 3, 1, 1),
        v=kernel(4, 4, 1, 1),
        flat=integers(2, -1),
    )
    assert worst(quantized(model, tune=True).accuracy.delivered) < 0.05
