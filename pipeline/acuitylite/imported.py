"""Compares Acuity's import with onnxruntime: its input, its shapes and its float outputs."""

import numpy as np

from pipeline.acuitylite.layers import first_difference, inner_tensors
from pipeline.acuitylite.toolchain import Toolchain
from pipeline.errors import CheckFailed, quoted
from pipeline.graph.ports import shape_of, shape_text
from pipeline.output.manifest import Check
from pipeline.verify.claims import FLOAT32
from pipeline.verify.measure import Meter, difference

PICTURES = 2  # Acuity writes these tensors as text, which takes seconds for a camera frame
INPUT = 1e-5  # a subtraction and a multiplication in float32
STRAYS = 2e-5  # more than float32 rounding gives in a few layers


def check_import(toolchain: Toolchain) -> list[Check]:
    prepared, graph = toolchain.prepared, toolchain.model.graph
    runs = toolchain.infer(min(PICTURES, len(prepared.conversion.files)), quantized=False)
    meter, input_difference = Meter(toolchain.model), 0.0
    for index, tensors in enumerate(runs):
        if len(tensors) != 1 + len(graph.output):
            raise _failed(toolchain, f"gives {len(tensors) - 1} outputs, not {len(graph.output)}.")
        wanted = prepared.input(index)
        input_difference = max(input_difference, difference(wanted, tensors[0]))
        if input_difference > INPUT:
            raise CheckFailed(f"acuitylite {toolchain.version} {_wrong_input(wanted, tensors[0])}")
        for port, got in zip(graph.output, tensors[1:], strict=True):
            if got.shape != shape_of(port):
                shapes = f"{shape_text(got.shape)}, and it should be {shape_text(shape_of(port))}"
                raise _failed(toolchain, f"imported output {quoted(port.name)} as {shapes}.")
        meter.add({graph.input[0].name: wanted}, tensors[1:])
    worst = meter.worst()
    if worst.difference > FLOAT32:
        raise _failed(toolchain, f"disagrees with onnxruntime in float: {worst.describe(FLOAT32)}.")
    return [
        Check("the input that it built from dataset.txt is ours", True, input_difference, INPUT),
        Check("every output has its ONNX shape", True),
        Check("its float outputs are onnxruntime's", True, worst.difference, FLOAT32),
    ]


def _wrong_input(wanted: np.ndarray, got: np.ndarray) -> str:
    start = "built another input from dataset.txt than the model should get"
    if got.shape != wanted.shape:
        return f"{start}: {shape_text(got.shape)}, not {shape_text(wanted.shape)}."
    swapped = any(difference(np.flip(wanted, axis), got) <= INPUT for axis in (1, -1))
    cause = " Its channels are reversed." if swapped else ""
    return f"{start}: it differs by {difference(wanted, got):.3g} of its magnitude.{cause}"


def _failed(toolchain: Toolchain, finding: str) -> CheckFailed:
    expected = inner_tensors(toolchain.model, toolchain.prepared.input(0))
    layer = first_difference(
        toolchain,
        expected,
        lambda name, got: difference(expected[name], got) > FLOAT32,
        quantized=False,
        strays=lambda name, got: difference(expected[name], got) > STRAYS,
    )
    return CheckFailed(f"acuitylite {toolchain.version} {finding} {layer}")
