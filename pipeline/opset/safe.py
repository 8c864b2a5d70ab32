"""Other forms that are valid in opset 11, and that an importer gets wrong or refuses."""

import math

from pipeline.graph.edit import constant_of
from pipeline.opset.rule import Replacement, Rule, Site


def _softmax_flattened(site: Site) -> Replacement:
    axis = site.attribute("axis", 1) % site.rank()
    if axis == site.rank() - 1:
        return None
    shape = site.shape()
    rows = site.reshape(site.x, (math.prod(shape[:axis]), math.prod(shape[axis:])))
    return site.reshape(site.again(rows, axis=1)[0], shape)


def _square(site: Site) -> Replacement:
    return site.op("Pow", site.x, 2.0) if site.x is site.input(1) else None


def _own_statistics(site: Site) -> Replacement:
    weights = site.node.inputs[1:]
    if len(set(weights)) == len(weights):
        return None
    return site.again(site.x, *(value if (copy := constant_of(value)) is None else copy for value in weights))


RULES = (
    Rule(
        "Softmax LogSoftmax",
        _softmax_flattened,
        "over several axes works on rows, between Reshapes",
        "the importers take its axis for one axis alone",
    ),
    Rule("Mul", _square, "of a tensor with itself becomes Pow", "it failed on a 5.x toolkit", "documented"),
    Rule(
        "BatchNormalization",
        _own_statistics,
        "gets a copy of a weight that it reads twice",
        "acuitylite 6.6.0 fails on it",
    ),
)
