"""Gradient rules for the layers that only move values."""

import numpy as np
from scipy import sparse

from pipeline.graph.runtime import Session, Tensors, Values
from pipeline.quantize.gradients.pullback import Pullback
from pipeline.quantize.network import Layer, Network


def reshape(network: Network, layer: Layer) -> Pullback:
    return lambda values, gradient, *_: [gradient.reshape(values[layer.inputs[0]].shape)]


def transpose(network: Network, layer: Layer) -> Pullback:
    order = layer.attribute("perm")
    return lambda _, gradient: [gradient.transpose(np.argsort(order) if order else None)]


def concat(network: Network, layer: Layer) -> Pullback:
    names, axis = layer.operands, layer.attribute("axis")

    def pullback(values: Values, gradient: np.ndarray) -> list[np.ndarray]:
        shapes = [
            network.constants[name].shape if name in network.constants else network.shapes[name]
            for name in names
        ]
        parts = np.split(gradient, np.cumsum([shape[axis] for shape in shapes[:-1]]), axis)
        found: Tensors = {}
        for name, part in zip(names, parts, strict=True):
            found[name] = found[name] + part if name in found else part
        return [found[name] for name in layer.inputs]

    return pullback


def moved(network: Network, layer: Layer) -> Pullback:
    """Runs the layer on the numbers of its inputs' values, to see where each one goes.

    That is done once, or for each picture if the layer's indices depend on the picture.
    """
    session = Session(network.part([layer]), layer.outputs, threads=1)
    shapes = [network.shapes[name] for name in layer.inputs]
    ends = np.cumsum([np.prod(shape, dtype=np.int64) for shape in shapes])
    computed = [name for name in session.inputs if name not in layer.inputs]

    def apart(flat: np.ndarray) -> list[np.ndarray]:
        return [part.reshape(shape) for part, shape in zip(np.split(flat, ends[:-1]), shapes, strict=True)]

    def routes(indices: Tensors) -> sparse.csc_array:
        def through(flat: np.ndarray) -> np.ndarray:
            outputs = session(indices | dict(zip(layer.inputs, apart(flat.astype(np.float32)), strict=True)))
            return np.concatenate([output.ravel() for output in outputs.values()])

        # float32 cannot count a large tensor's values, so each number goes through in two halves.
        high, low, blank = map(through, (*np.divmod(np.arange(ends[-1]), 4096), np.full(ends[-1], np.nan)))
        places = np.flatnonzero(np.isnan(blank))  # The other places hold padding or constants.
        origins = high[places].astype(np.int64) * 4096 + low[places].astype(np.int64)
        ones = np.ones(len(places), np.float32)
        return sparse.csc_array((ones, (origins, places)), shape=(ends[-1], len(blank)))

    fixed = None if computed else routes({})

    def pullback(values: Values, *gradients: np.ndarray) -> list[np.ndarray]:
        back = routes({name: values[name] for name in computed}) if fixed is None else fixed
        return apart(back @ np.concatenate([part.ravel() for part in gradients]))

    return pullback
