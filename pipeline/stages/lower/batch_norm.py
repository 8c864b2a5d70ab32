"""A BatchNormalization with computed statistics, or in front of a 1x1 Conv, where it is merged wrongly."""

import numpy as np
import onnx_ir as ir

from pipeline.graph.nodes import attribute, constant_of, gain_and_offset, input_of
from pipeline.stages.lower.pads import with_blocks
from pipeline.stages.lower.rule import FOLDS, Operand, Replacement, Rule, Site


def merges_wrongly(node: ir.Node) -> bool:
    """Whether it is a 1x1 Conv with padding or without a bias."""
    if (
        node.op_type != "Conv"
        or (weights := constant_of(node.inputs[1])) is None
        or weights.shape[2:] != (1, 1)
    ):
        return False
    bias = constant_of(input_of(node, 2))
    return bias is None or not bias.any() or any(attribute(node, "pads", ()))


def _scale_and_shift(norm: Site) -> tuple[np.ndarray, np.ndarray]:
    return gain_and_offset(norm.node, [norm.fixed(index, "statistics") for index in range(1, 5)])


def _computed_statistics(site: Site) -> Replacement:
    given = [site.required(index) for index in range(1, 5)]
    if all(constant_of(value) is not None or value.meta.get(FOLDS) for value in given):
        return None
    shape = (1, -1, *[1] * (site.rank() - 2))

    def by_channel(value: ir.Value) -> Operand:
        return site.reshape(value, shape) if (known := constant_of(value)) is None else known.reshape(shape)

    scale, bias, mean, variance = map(by_channel, given)
    epsilon = site.scalar(site.attribute("epsilon", 1e-5))
    if isinstance(variance, np.ndarray):
        spread: Operand = np.sqrt(variance + epsilon)
    else:
        spread = site.op("Sqrt", site.op("Add", variance, epsilon))
    normal = site.op("Div", site.op("Sub", site.x, mean), spread)
    return site.op("Add", site.op("Mul", normal, scale), bias)


def _into_conv_before(site: Site) -> Replacement:
    """The better of the two merges, since the tensor between the Convs keeps its even channels."""
    source = site.x.producer()
    if source is None or source.op_type != "Conv" or len(site.x.uses()) > 1 or site.x.is_graph_output():
        return None
    if not any(map(merges_wrongly, site.node.outputs[0].consumers())):
        return None
    conv, (scale, shift) = site.at(source), _scale_and_shift(site)
    bias = shift if (old := conv.setting(2, "bias")) is None else old * scale + shift
    return site.op(
        "Conv", conv.x, conv.fixed(1, "weights") * scale[:, None, None, None], bias, **source.attributes
    )


def _after_batch_norm(site: Site) -> Replacement:
    source = site.x.producer()
    if source is None or source.op_type != "BatchNormalization" or not merges_wrongly(site.node):
        return None
    if any(pads := site.attribute("pads", ())):
        padded = with_blocks(site, np.array([[0, 0, *pads[:2]], [0, 0, *pads[2:]]]), site.scalar(0))
        return site.again(padded, *site.node.inputs[1:], pads=None)
    if len(site.x.uses()) > 1:
        return None  # the importer merges only what one node reads
    weights, groups = site.fixed(1, "weights"), site.attribute("group", 1)
    scale, shift = (values.reshape(groups, 1, -1) for values in _scale_and_shift(site.at(source)))
    by_group = weights.reshape(groups, -1, weights.shape[1])
    return site.again(
        source.inputs[0], (by_group * scale).reshape(weights.shape), (by_group * shift).sum(2).ravel()
    )


_WHY = "acuitylite 6.57.1 merges it wrongly into a 1x1 Conv that has padding or no bias"

RULES = (
    Rule(
        "BatchNormalization",
        _computed_statistics,
        "with computed statistics is written out with Sub, Sqrt and Div",
        "the importer needs them as constants",
    ),
    Rule("BatchNormalization", _into_conv_before, "between a Conv and a 1x1 Conv goes into the first", _WHY),
    Rule(
        "Conv",
        _after_batch_norm,
        "of 1x1 takes in the BatchNormalization before it, or gets its padding from a Concat",
        _WHY,
    ),
)
