"""Whatever the graph and wherever the cut, head and tail are the whole, or the cut is refused."""

import numpy as np
import pytest

from pipeline.errors import Refused
from tests.stages.cut.heads import ends, filters, verified_cut
from tests.support import build, random

STEPS = [
    "{y} = Conv({a}, w)",
    "{y} = Conv({a}, w)",
    "{y} = Sigmoid({a})",
    "{y} = Relu({a})",
    "{y} = Add({a}, {b})",
    "{y} = Mul({a}, grid)",
    "{y}t = Tanh({a})  {y} = Exp({y}t)",
    "{y}s = Shape({a})  {y} = Reshape({b}, {y}s)",
    "{y}c = Concat<axis=1>({a}, {b})  {y}l, {y} = Split<axis=1>({y}c)",
    "{y}c = Concat<axis=1>({a}, {b})  {y}s = Shape({y}c)  {y}n = Size({y}s)"
    "  {y}f = Cast<to=1>({y}n)  {y} = Div({b}, {y}f)",
]


def random_model(rng):
    tensors, lines = ["x"], []
    for number in range(10):
        a, b = rng.choice(tensors[-4:], 2)
        lines.append(rng.choice(STEPS).format(y=f"t{number}", a=a, b=b))
        tensors.append(f"t{number}")
    outputs = ", ".join(f"float[?,?,?,?] {name}" for name in dict.fromkeys([rng.choice(tensors[4:]), "t9"]))
    text = f"g (float[{rng.choice(['1', 'n'])},3,4,6] x) => ({outputs}) {{ {'  '.join(lines)} }}"
    return build(text, w=filters(3), grid=random(4, 6)), tensors[1:]


@pytest.mark.parametrize(
    "seed", [*range(30), 244, 372, 411]
)  # the last three measure a tensor that is not given
def test_any_cut(seed):
    rng = np.random.default_rng(seed)
    model, tensors = random_model(rng)
    samples = [{"x": random(1, 3, 4, 6)}]
    verified_cut(model, samples=samples)
    names = rng.choice(tensors, 2, replace=False).tolist()
    try:
        assert ends(verified_cut(model, names, samples))[:2] == names
    except Refused as refusal:
        assert 'reads the input "x"' in str(refusal)
