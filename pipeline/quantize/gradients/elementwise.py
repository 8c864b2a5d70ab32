"""Gradient rules for the layers that compute each value from the inputs' values at the same place."""

from collections.abc import Callable

import numpy as np

from pipeline.graph.nodes import output_names
from pipeline.graph.runtime import Session, Values
from pipeline.quantize.gradients.pullback import Pullback, summed_to
from pipeline.quantize.network import Layer, Network


def straight_through(network: Network, layer: Layer) -> Pullback:
    """A rounding has a slope of 0 between its steps, and of 1 on average. An error meets the average."""
    return lambda values, gradient, *_: [summed_to(gradient, values[name].shape) for name in layer.inputs]


def smooth(network: Network, layer: Layer) -> Pullback:
    """The common layers' slopes are written out, and the others' measured by running the layer."""

    def written(values: Values, name: str) -> np.ndarray | float:
        x, y = values[name], values[layer.name]
        match layer.op:
            case "Add" | "Sum":
                return float(layer.operands.count(name))
            case "Relu":
                return y > 0
            case "Clip":
                return x == y
            case "LeakyRelu":
                return np.float32(1) - (x < 0) * np.float32(1 - layer.attribute("alpha", 0.01))
            case "Sigmoid":
                return y * (1 - y)
            case "Swish":
                slope = 1 - y
                slope *= values[output_names(layer.nodes[0])[0]]
                slope += y
                return slope
        others = [other for other in layer.operands if other != name]
        return 2 * x if not others else network.constants.get(others[0], values.get(others[0], 0))

    def measured(values: Values, name: str) -> np.ndarray:
        nudge = 1e-3 * np.abs(values[name]) + np.float32(1e-4)
        given = {source: values[source] for source in session.inputs}
        moved = session(given | {name: np.asarray(values[name] + nudge)})[layer.name]
        return np.nan_to_num((moved - values[layer.name]) / nudge, posinf=0, neginf=0)

    slope_of: Callable[[Values, str], np.ndarray | float] = written
    if layer.op not in ("Add", "Sum", "Relu", "Clip", "LeakyRelu", "Sigmoid", "Swish", "Mul"):
        session, slope_of = Session(network.part([layer]), layer.outputs, threads=1), measured
    return lambda values, gradient, *_: [
        summed_to(gradient * slope_of(values, name), values[name].shape) for name in layer.inputs
    ]
