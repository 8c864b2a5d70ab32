"""The index probe."""

import numpy as np

from pipeline.graph.origins import origins


def test_it_counts_past_float32_and_marks_what_comes_from_no_input():
    def run(inputs):
        joined = np.concatenate([inputs["b"][::-1], inputs["a"][0, -2:]])
        return {"y": np.pad(joined, 1, constant_values=(-np.inf, 3))}

    many = 2**24 + 2
    assert origins(run, {"a": (1, many), "b": (2,)})["y"].tolist() == [
        -1,
        many + 1,
        many,
        many - 2,
        many - 1,
        -1,
    ]
