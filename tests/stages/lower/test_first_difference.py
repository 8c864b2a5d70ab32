"""Where a layer only magnifies an importer's small fault, the layer with the fault is named too."""

from types import SimpleNamespace

import numpy as np

from pipeline.acuitylite.layers import first_difference
from pipeline.verify.measure import difference


def test_the_start_of_a_small_difference_is_named(tmp_path):
    errors = {"exact": 0, "small": 5e-5, "passed_on": 5e-5, "large": 1e-2}
    expected = dict.fromkeys(errors, np.ones((1, 4)))
    ports = {name: f"@{name}_1:out0" for name in errors}
    for name, error in errors.items():
        np.save(tmp_path / f"{name}.npy", expected[name] + error)
    toolchain = SimpleNamespace(
        dump=lambda quantized: {port: tmp_path / f"{name}.npy" for name, port in ports.items()},
        match=lambda: SimpleNamespace(
            writer={name: {"op": "Add", "name": name} for name in errors}, port=ports
        ),
    )

    def over(limit):
        return lambda name, got: difference(expected[name], got) > limit

    said = first_difference(toolchain, expected, over(1e-3), quantized=False, strays=over(2e-5))
    assert 'differs is "large_1"' in said and 'begins at "small_1"' in said
