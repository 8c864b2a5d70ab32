"""After a mismatch: the first of Acuity's layers whose values are not onnxruntime's."""

from collections.abc import Callable

import numpy as np
import onnx

from pipeline.acuitylite.toolchain import Toolchain
from pipeline.errors import CheckFailed, quoted
from pipeline.graph.ports import shape_text, written
from pipeline.graph.runtime import Session
from pipeline.routes.acuity.standalone.write_ranges import layer_of


def inner_tensors(model: onnx.ModelProto, values: np.ndarray) -> dict[str, np.ndarray]:
    return Session(model, written(model.graph))({model.graph.input[0].name: values})


def first_difference(
    toolchain: Toolchain,
    expected: dict[str, np.ndarray],
    differs: Callable[[str, np.ndarray], bool],
    *,
    quantized: bool,
    strays: Callable[[str, np.ndarray], bool] | None = None,
) -> str:
    """A sentence. `expected` holds the inner tensors for the list's first picture.

    Given a tensor's name and Acuity's values in its ONNX shape, `differs` says whether they are wrong, and
    `strays` whether they are a little off: later layers may be the ones that magnify a small fault.
    """
    try:
        dumps = toolchain.dump(quantized=quantized)
    except CheckFailed as error:
        return f"The layers could not be compared: {error}."
    match, earlier = toolchain.match(), ""
    for name, node in match.writer.items():
        port = match.port.get(name, "")
        if port not in dumps or name not in expected:
            continue
        got = np.load(dumps[port])
        views = [view for view in _layouts(got) if view.shape == expected[name].shape]
        if not views and got.size == expected[name].size:
            continue  # Acuity holds it in an order of its own
        where = f"{quoted(layer_of(port))}, from {node['op']} {quoted(node['name'])}"
        if all(differs(name, view) for view in views):
            sizes = f": it is {shape_text(got.shape)} and should be {shape_text(expected[name].shape)}"
            return f"The first layer that differs is {where}{'' if views else sizes}.{earlier}"
        if strays and not earlier and all(strays(name, view) for view in views):
            earlier = f" It may only magnify a smaller difference, which begins at {where}."
    return "No layer differs on the list's first picture."


def _layouts(values: np.ndarray) -> list[np.ndarray]:
    """Acuity is NHWC inside, and does not say which of its tensors it has turned."""
    return [values, np.moveaxis(values, 1, -1), np.moveaxis(values, -1, 1)] if values.ndim > 2 else [values]
