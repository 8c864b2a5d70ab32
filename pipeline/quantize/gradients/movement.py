"""Gradient rules for the layers that only move values."""

import math

import numpy as np
from scipy import sparse

from pipeline.graph.origins import apart, origins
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
    """Sends each gradient back to where its value came from.

    Those places are found once, or for each picture if the layer's indices depend on the picture.
    """
    session = Session(network.part([layer]), layer.outputs, threads=1)
    shapes = {name: network.shapes[name] for name in layer.inputs}
    computed = [name for name in session.inputs if name not in layer.inputs]

    def routes(indices: Tensors) -> sparse.csc_array:
        found = origins(lambda inputs: session(indices | inputs), shapes)
        sources = np.concatenate([output.ravel() for output in found.values()])
        places, count = np.flatnonzero(sources >= 0), sum(map(math.prod, shapes.values()))
        ones = np.ones(len(places), np.float32)
        return sparse.csc_array((ones, (sources[places], places)), shape=(count, len(sources)))

    fixed = None if computed else routes({})

    def pullback(values: Values, *gradients: np.ndarray) -> list[np.ndarray]:
        back = routes({name: values[name] for name in computed}) if fixed is None else fixed
        return list(apart(back @ np.concatenate([part.ravel() for part in gradients]), shapes).values())

    return pullback
