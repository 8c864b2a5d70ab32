"""Divides a model into a head that ends at given tensors and a tail that starts from them."""

from collections.abc import Sequence

import onnx
import onnx_ir as ir

from pipeline.graph.nodes import input_names, output_names, reads
from pipeline.graph.ports import static
from pipeline.graph.runtime import Session, Tensors
from pipeline.graph.shapes import declarations
from pipeline.graph.view import MEASURES, View


def border(view: View, tail: set[ir.Node]) -> list[str]:
    """The live tensors that `tail` and the outputs take from outside it, in the order of use."""
    found, seen, waiting = [], set(), view.outputs[::-1]
    while waiting:
        if (name := waiting.pop()) in seen:
            continue
        seen.add(name)
        if (node := view.producer(name)) is None or node not in tail:
            found.append(name)
        elif node.op_type not in MEASURES or view.producer(reads(node)[0]) in tail:
            waiting += reads(node)[::-1]
    return [name for name in found if name in view.live]


def split(view: View, tensors: Sequence[str], sample: Tensors) -> tuple[onnx.ModelProto, onnx.ModelProto]:
    """The head and the tail. `tensors` must hold every live tensor that the outputs need from the head.

    Constants and shape arithmetic go to each side that reads them. Where the tail measures a tensor that
    stays in the head, it gets the measurement: as a constant, or as one more output if the size is free.
    """
    tail_nodes, measured = _tail_nodes(view, set(tensors))
    fixed = [name for name, source in measured.items() if static(view.shapes.get(source)) is not None]
    crossing = [*tensors, *(name for name in measured if name not in fixed)]
    ports = declarations(view.model, crossing, sample)
    values = Session(view.model, fixed)(sample) if fixed else {}

    graph = view.model.graph
    head = view.extract(view.upstream(crossing), graph.input, ports)
    tail = view.extract(tail_nodes, ports, graph.output)
    tail.graph.name = f"{graph.name}_tail"
    tail.graph.initializer.extend(onnx.numpy_helper.from_array(values[name], name) for name in fixed)
    for position, name in enumerate(crossing):
        if name in view.inputs and name not in view.outputs:
            _pass_input(view, head, tail, position)
    return head, tail


def _tail_nodes(view: View, tensors: set[str]) -> tuple[set[ir.Node], dict[str, str]]:
    """The nodes between the tensors and the outputs, and the measurements that they need of the head.

    Each measurement comes with the tensor that it measures.
    """
    head = view.upstream(tensors)
    hidden = view.live - tensors  # what the tail is not given and cannot compute
    for node in view.nodes:
        if node not in head and hidden.isdisjoint(reads(node)):
            hidden.difference_update(output_names(node))
    nodes, measured, needed = set(), [], set(view.outputs) - tensors
    for node in reversed(view.nodes):
        if needed.isdisjoint(output_names(node)):
            continue
        if node.op_type in MEASURES and input_names(node)[0] in hidden:
            measured.append((output_names(node)[0], reads(node)[0]))
        else:
            nodes.add(node)
            needed.update(name for name in reads(node) if name not in tensors)
    return nodes, dict(measured[::-1])


def _pass_input(view: View, head: onnx.ModelProto, tail: onnx.ModelProto, position: int) -> None:
    """An input that the tail reads, such as a scale for the boxes, crosses the head under a second name."""
    name = head.graph.output[position].name
    passed = f"{name}_passed"
    while passed in view.values:
        passed += "_"
    head.graph.output[position].name = tail.graph.input[position].name = passed
    head.graph.node.append(onnx.helper.make_node("Identity", [name], [passed], passed))
    tail.graph.node.insert(0, onnx.helper.make_node("Identity", [passed], [name], passed))
