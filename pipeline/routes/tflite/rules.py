"""The table of rules, one for each operator, and the walk that applies them."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from pipeline.errors import listed, quoted
from pipeline.graph.nodes import input_names, output_names
from pipeline.graph.ops import Trait, ops_with
from pipeline.quantize.network import Layer, Network
from pipeline.quantize.observe import Ranges
from pipeline.routes.tflite import (
    elementwise,
    extremes,
    floats,
    movement,
    reductions,
    resize,
    tables,
    windows,
)
from pipeline.routes.tflite.delegate import with_copies, without_shaders
from pipeline.routes.tflite.graph import Axes, Graph, NoForm, Value
from pipeline.routes.tflite.site import Rule, Site

RULES: dict[str, Rule] = {
    "Conv": windows.conv,
    "ConvTranspose": windows.conv_transpose,
    "MaxPool": windows.max_pool,
    "AveragePool": windows.average_pool,
    "Resize": resize.resize,
    "Gemm": reductions.product,
    "MatMul": reductions.product,
    "Softmax": reductions.softmax,
    "GlobalAveragePool": partial(reductions.reduce, "MEAN"),
    "GlobalMaxPool": partial(extremes.along_axes, greatest=True),
    "ReduceMean": partial(reductions.reduce, "MEAN"),
    "ReduceSum": partial(reductions.reduce, "SUM"),
    "ReduceMax": partial(extremes.along_axes, greatest=True),
    "ReduceMin": partial(extremes.along_axes, greatest=False),
    "ArgMax": partial(reductions.arg_extreme, "ARG_MAX"),
    "ArgMin": partial(reductions.arg_extreme, "ARG_MIN"),
    "Add": partial(elementwise.arithmetic, "ADD"),
    "Sub": partial(elementwise.arithmetic, "SUB"),
    "Mul": partial(elementwise.arithmetic, "MUL"),
    "Max": partial(extremes.of_two, greatest=True),
    "Min": partial(extremes.of_two, greatest=False),
    "Div": elementwise.divide,
    "Neg": elementwise.negate,
    "Pow": elementwise.power,
    "BatchNormalization": elementwise.batch_norm,
    "Relu": elementwise.relu,
    "Clip": extremes.clip,
    "LeakyRelu": elementwise.leaky_relu,
    "PRelu": elementwise.prelu,
    "Sigmoid": elementwise.sigmoid,
    "Tanh": elementwise.tanh,
    "HardSigmoid": elementwise.hard_sigmoid,
    "HardSwish": elementwise.hard_swish,
    "Gelu": elementwise.gelu,
    **dict.fromkeys("Abs Elu Erf Exp Log Reciprocal Sign Sin Softplus Softsign Sqrt".split(), tables.table),
    "LayerNormalization": floats.layer_norm,
    "InstanceNormalization": floats.instance_norm,
    **dict.fromkeys(sorted(ops_with(Trait.RESHAPES)), movement.reshape),
    "Cast": floats.cast,
    "Transpose": movement.transpose,
    "Concat": movement.concat,
    "Split": movement.split,
    "Slice": movement.slice_,
    "Gather": movement.gather,
    "Expand": movement.repeat,
    "Tile": movement.repeat,
    "Pad": movement.pad,
    "DepthToSpace": movement.depth_to_space,
    "SpaceToDepth": movement.space_to_depth,
}


@dataclass(frozen=True)
class Written:
    graph: Graph  # as model.tflite holds it
    for_toolkit: Graph  # the same, for a toolkit that compiles shaders itself
    values: dict[str, Value]  # by ONNX tensor
    layers: dict[Layer, bool]  # each with whether TFLite adds a rounding to it


def _unfused(network: Network) -> Iterator[Layer]:
    """TFLite has no SiLU, so that is its two nodes."""
    for layer in network.layers:
        if layer.op != "Swish":
            yield layer
            continue
        for node in layer.nodes:
            names = tuple(input_names(node))
            yield Layer(node.op_type, (node,), names, names, tuple(output_names(node)))


def lacking_forms(network: Network) -> str | None:
    """Says what keeps a model from having a file, as far as its operators show that."""
    if not network.fixed or not network.producer.keys() >= set(network.outputs):
        return "an output is a constant, or a shape depends on the picture"
    missing = {layer.op: layer for layer in reversed(list(_unfused(network))) if layer.op not in RULES}
    found = [f"{op} {quoted(layer.name)}" for op, layer in reversed(missing.items())]
    return f"there is no uint8 form that the delegate takes for {listed(found)}" if found else None


def written(
    network: Network, ranges: Ranges, orders: Mapping[str, Axes], *, for_delegate: bool = True
) -> Written:
    """`orders` has the order of axes of the input and of each output. Raises NoForm.

    `for_delegate` works around the faults of VeriSilicon's delegate, which would only cost another runtime time.
    """
    if obstacle := lacking_forms(network):
        raise NoForm(obstacle)
    graph, source = Graph(stem=network.input), network.input
    values = {source: graph.blank(network.shapes[source], orders[source], ranges.encoding(source))}
    graph.inputs.append(values[source].tensor)
    layers = {}
    for layer in _unfused(network):
        graph.stem, site = layer.name, Site(graph, network, ranges, values, layer, for_delegate)
        try:
            results = RULES[layer.op](site)
        except NoForm as reason:
            raise NoForm(f"{layer.op} {quoted(layer.name)} {reason}") from None
        for name, value in zip(
            layer.outputs, [results] if isinstance(results, Value) else results, strict=False
        ):
            values[name] = _as_simulated(site, name, value)
        layers[layer] = site.rounds_again
    for name in network.outputs:
        graph.stem = name
        tensor = graph.tensor(values[name], orders[name])
        if tensor in (*graph.inputs, *graph.outputs):
            tensor = graph.copy(tensor, tensor.shape)
        tensor.name = name
        graph.outputs.append(tensor)
    if not for_delegate:
        return Written(graph, graph, values, layers)
    graph = with_copies(graph)
    return Written(without_shaders(graph), graph, values, layers)


def _as_simulated(site: Site, name: str, value: Value) -> Value:
    """A layer that keeps its input's encoding gets a converter where the simulation's changes."""
    ranges, sources = site.ranges, site.layer.inputs
    if site.network.passes_on(site.layer) and name in ranges.tensors and sources:
        is_simulated = sources[0] in ranges.tensors and site.x.encoding == ranges.encoding(sources[0])
        return site.graph.requantized(value, site.ranges.encoding(name)) if is_simulated else value
    return value
