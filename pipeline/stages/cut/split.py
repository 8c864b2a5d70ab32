"""Divides a model into a head that ends at given tensors and a tail that starts from them."""

from collections.abc import Sequence

import numpy as np
import onnx
from onnx import helper

from pipeline.graph.ports import shape_of, static
from pipeline.graph.runtime import Session, Tensors
from pipeline.stages.cut.wiring import MEASURES, Wiring


def split(wiring: Wiring, tensors: Sequence[str], sample: Tensors) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The head and the tail. `tensors` must hold every live tensor that the outputs need from the head.

    Constants and shape arithmetic go to each side that reads them. Where the tail measures a tensor that
    stays in the head, it gets the measurement: as a constant, or as one more output if the size is free.
    """
    head_nodes = wiring.upstream(wiring.writer[name] for name in tensors if name in wiring.writer)
    tail_nodes, measured = _tail_nodes(wiring, set(tensors), head_nodes)
    fixed = [name for name in measured if _is_fixed(wiring, name)]
    crossing = [*tensors, *(name for name in measured if name not in fixed)]
    ports = _ports(wiring, crossing, sample)
    values = Session(wiring.model, fixed)(sample) if fixed else {}

    graph = wiring.model.graph
    head_nodes = wiring.upstream(wiring.writer[name] for name in crossing if name in wiring.writer)
    head, tail = _part(wiring, head_nodes, graph.input, ports), _part(wiring, tail_nodes, ports, graph.output)
    tail.graph.name = f"{graph.name}_tail"
    tail.graph.initializer.extend(onnx.numpy_helper.from_array(values[name], name) for name in fixed)
    for position, name in enumerate(crossing):
        if name in wiring.inputs and name not in wiring.outputs:
            _pass_input(wiring, head, tail, position)
    return head, tail


def _tail_nodes(wiring: Wiring, tensors: set[str], head: set[int]) -> tuple[set[int], list[str]]:
    """The nodes between the tensors and the outputs, and the measurements that they need of the head."""
    hidden = wiring.live - tensors  # what the tail is not given and cannot compute
    for at, node in enumerate(wiring.nodes):
        if at not in head and hidden.isdisjoint(wiring.reads[at]):
            hidden.difference_update(node.output)
    nodes, measured, needed = set(), [], set(wiring.outputs) - tensors
    for at in reversed(range(len(wiring.nodes))):
        node = wiring.nodes[at]
        if needed.isdisjoint(node.output):
            continue
        if node.op_type in MEASURES and node.input[0] in hidden:
            measured.append(node.output[0])
        else:
            nodes.add(at)
            needed.update(name for name in wiring.reads[at] if name not in tensors)
    return nodes, measured[::-1]


def _is_fixed(wiring: Wiring, measurement: str) -> bool:
    return static(wiring.shapes.get(wiring.nodes[wiring.writer[measurement]].input[0])) is not None


def _ports(wiring: Wiring, names: Sequence[str], sample: Tensors) -> list[onnx.ValueInfoProto]:
    """Where free sizes hid a tensor's rank from inference, a run shows it."""
    graph = wiring.model.graph
    known = {info.name: info for info in (*graph.value_info, *graph.input, *graph.output)}
    if unknown := [name for name in names if name not in known or shape_of(known[name]) is None]:
        values = Session(wiring.model, unknown)(sample)
        for name in unknown:
            value = np.asarray(values[name])
            kind = helper.np_dtype_to_tensor_dtype(value.dtype)
            known[name] = helper.make_tensor_value_info(name, kind, [None] * value.ndim)
    return [known[name] for name in names]


def _part(
    wiring: Wiring,
    nodes: set[int],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[onnx.ValueInfoProto],
) -> onnx.ModelProto:
    whole, ports = wiring.model, {port.name for port in (*inputs, *outputs)}
    read = {name for at in nodes for name in wiring.reads[at]} | ports
    graph = helper.make_graph(
        [wiring.nodes[at] for at in sorted(nodes)],
        whole.graph.name,
        inputs,
        outputs,
        [weight for name, weight in wiring.weights.items() if name in read],
        value_info=[
            i for i in whole.graph.value_info if wiring.writer.get(i.name) in nodes and i.name not in ports
        ],
    )
    rest = {field.name: value for field, value in whole.ListFields() if field.name != "graph"}
    return onnx.ModelProto(graph=graph, **rest)


def _pass_input(wiring: Wiring, head: onnx.ModelProto, tail: onnx.ModelProto, position: int) -> None:
    """An input that the tail reads, such as a scale for the boxes, crosses the head under a second name."""
    name = head.graph.output[position].name
    passed = f"{name}_passed"
    while passed in wiring.live or passed in wiring.writer or passed in wiring.weights:
        passed += "_"
    head.graph.output[position].name = tail.graph.input[position].name = passed
    head.graph.node.append(helper.make_node("Identity", [name], [passed], passed))
    tail.graph.node.insert(0, helper.make_node("Identity", [passed], [name], passed))
