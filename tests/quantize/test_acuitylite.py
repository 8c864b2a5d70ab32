"""The simulation against the vendor's own quantized inference."""

import numpy as np
import onnx
import pytest

from pipeline.acuitylite.inference import quantized_network
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.worker import NEW
from tests.acuity.runs import needs, prepare
from tests.quantize.nets import attention, everything, uneven
from tests.quantize.norms import convnext, transformer
from tests.support import outputs_of

pytestmark = [pytest.mark.acuity, pytest.mark.acuity_in_ci]

PIXELS = '[preprocess]\ncolor = "rgb"'
NORMALISED = '[preprocess]\ncolor = "bgr"\nmean = 120\nstd = 60'


@pytest.mark.parametrize(
    ("model", "sections", "tune", "quantization"),
    [
        (everything, PIXELS, False, "uint8"),
        (everything, PIXELS, True, "uint8"),
        (lambda: uneven("silu"), NORMALISED, True, "int8"),
        (lambda: uneven("hardswish"), NORMALISED, True, "uint8"),
        (attention, NORMALISED, True, "uint8"),
        (transformer, NORMALISED, False, "uint8"),
        (transformer, NORMALISED, True, "uint8"),
        (convnext, NORMALISED, True, "uint8"),
    ],
)
def test_the_simulation_gives_acuitylites_outputs(tmp_path, model, sections, tune, quantization):
    needs(NEW)
    onnx.save(model(), tmp_path / "model.onnx")
    target = f'tune = {str(tune).lower()}\nquantization = "{quantization}"'
    out = prepare(tmp_path, tmp_path / "model.onnx", sections, count=8, target=target)
    prepared = read_prepared(out)
    assert bool(prepared.conversion.ranges) == tune

    feed = {"x": prepared.input(0)}
    with quantized_network(prepared) as run:
        real = run(feed["x"])
    floats, simulated = (
        outputs_of(onnx.load(out / name), feed)[0] for name in ("model.onnx", "model.sim.onnx")
    )
    first = next(iter(real.values()))
    assert np.linalg.norm(simulated - first) < 0.3 * np.linalg.norm(floats - first)
