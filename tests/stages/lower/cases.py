"""Small models, each with the rules that must fire on it. No other rule may."""

from dataclasses import dataclass, field

import numpy as np
import onnx

from tests.support import build, noise_for, outputs_of, random

EMPTY = np.zeros(0, np.float32)
POSITIVE = np.linspace(0.5, 2, 4)
CONV = {"w": (6, 4, 3, 3), "b": (6,)}
DECONV = {"w": (4, 6, 3, 3), "b": (6,)}
NORM = {"s": (4,), "b": (4,), "m": (4,), "v": POSITIVE}
AROUND = [0, 0, 1, 2, 0, 0, 2, 1]
TOKENS = (1, 6, 8)


@dataclass(frozen=True)
class Case:
    """`body` is ONNX text from the input `x` to the output `y`."""

    name: str
    fires: frozenset[str]
    body: str
    shape: tuple[int, ...]
    opset: int
    weights: dict = field(repr=False)

    def model(self) -> onnx.ModelProto:
        lengths = ",".join(map(str, self.shape))
        body = self.body.replace(";", "\n")
        return build(f"g (float[{lengths}] x) => (float y) {{ {body} }}", self.opset, **self.weights)


def case(name, fires, body, shape=(1, 4, 7, 10), opset=11, **weights):
    """Among the weights, a tuple is the shape of a random tensor, and Python's floats are float32."""
    arrays = {}
    for seed, (key, value) in enumerate(weights.items(), 1):
        array = random(*value, seed=seed) if isinstance(value, tuple) else np.asarray(value)
        arrays[key] = array.astype(np.float32) if array.dtype == np.float64 else array
    return Case(name, frozenset(fires.split()), body, shape, opset, arrays)


def assert_equal(model, other):
    feeds = noise_for(model)
    for got, wanted in zip(outputs_of(other, feeds), outputs_of(model, feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5, strict=True)
