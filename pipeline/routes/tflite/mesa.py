"""What Teflon, Mesa's open driver, would run on the NPU. The rules are read from Mesa 26.1; none was run."""

import math
from collections import Counter

from pipeline.output.manifest import MesaShare
from pipeline.routes.tflite.graph import Graph, Operator, Tensor
from pipeline.routes.tflite.kernels import SAME

_CONVS = ("CONV_2D", "DEPTHWISE_CONV_2D")


def share(graph: Graph) -> MesaShare:
    taken = [operator for operator in graph.operators if _takes(operator)]
    left = Counter(operator.op for operator in graph.operators if not _takes(operator))
    products = sum(map(_products, taken)) / (sum(map(_products, graph.operators)) or 1)
    return MesaShare(
        len(taken), products, _parts(graph), dict(left.most_common()), sum(map(_is_doubtful, taken))
    )


def _takes(operator: Operator) -> bool:
    inputs, options = operator.inputs, operator.options
    if any(tensor.dtype == "float32" for tensor in inputs):
        return False
    match operator.op:
        case "CONV_2D" | "DEPTHWISE_CONV_2D":
            return options["dilationHFactor"] == options["dilationWFactor"] == 1
        case "ADD" | "SUB":
            return all(tensor.data is None for tensor in inputs)
        case "CONCATENATION":
            return options["axis"] == len(inputs[0].shape) - 1
        case "SPLIT":
            return inputs[0].data == len(inputs[1].shape) - 1
        case "PAD":
            return inputs[1].data is not None and inputs[1].data.max() <= 2
        case "FULLY_CONNECTED":
            return inputs[0].shape[-1] < 1280
        case "TRANSPOSE":
            return inputs[1].data is not None and inputs[1].data.tolist() in ([0, 3, 1, 2], [0, 2, 3, 1])
    return operator.op in ("RELU", "LOGISTIC", "RESHAPE")


def _is_doubtful(operator: Operator) -> bool:
    """Says whether Teflon accepts an operator in a form that it has no code for."""
    if operator.op == "CONCATENATION":
        return any(tensor.encoding != operator.outputs[0].encoding for tensor in operator.inputs)
    if operator.op == "ADD":
        return operator.inputs[0].shape != operator.inputs[1].shape
    if operator.op == "FULLY_CONNECTED":
        return operator.inputs[0].shape[0] > 1  # rows
    if operator.op not in _CONVS:
        return operator.op == "SUB"  # The VIM3's version of the NPU only adds.
    options, kernel = operator.options, operator.inputs[1].shape
    if options.get("depthMultiplier", 1) > 1:
        return True
    is_grouped = operator.op == "CONV_2D" and kernel[3] != operator.inputs[0].shape[3]
    is_wide = options["padding"] == SAME and max(kernel[1:3]) > 5
    return is_grouped or is_wide or not options["strideH"] == options["strideW"] <= 2


def _products(operator: Operator) -> int:
    """The multiply-adds of an operator with weights."""
    if operator.op not in (*_CONVS, "FULLY_CONNECTED", "TRANSPOSE_CONV"):
        return 0
    places = operator.inputs[2] if operator.op == "TRANSPOSE_CONV" else operator.outputs[0]
    return math.prod(operator.inputs[1].shape) * math.prod(places.shape[:-1])


def _parts(graph: Graph) -> int:
    """The fewest turns that the NPU needs, if it alternates with the CPU. Its own are the even ones."""
    turns: dict[Tensor, int] = {}
    for operator in graph.operators:
        turn = max(turns.get(tensor, 0) for tensor in operator.inputs)
        turns |= dict.fromkeys(operator.outputs, turn + (turn % 2 == _takes(operator)))
    return len({turn for turn in turns.values() if turn % 2 == 0})
