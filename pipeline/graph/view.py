"""A model to read: who writes and reads each tensor, and which tensors depend on the picture."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.nodes import constant_of, output_names, reads
from pipeline.graph.ops import Trait, ops_with
from pipeline.graph.ports import shapes
from pipeline.graph.release import is_heavy
from pipeline.graph.runtime import DoesNotRun

MEASURES = ops_with(Trait.MEASURES)


class View:
    """Tensors go by name, and nodes are onnx_ir's. It shares the model's weights, so edit a `Draft` and never this.

    Take shapes from `shapes`: onnx_ir's values have none here.

    The model's nodes must come in running order, as the load stage leaves them. A node with graphs inside it
    counts as reading all that those graphs mention.

    A tensor is *live* if it changes with the values of the model's inputs. Constants are not live, and nor is
    what is computed from them and from shapes alone.

    A damaged graph, such as one in which two nodes write the same tensor, raises `DoesNotRun`.
    """

    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.shapes = model, shapes(model)
        try:
            graph = _wiring(model.graph)
        except ir.serde.SerdeError as error:
            raise DoesNotRun(f"its graph cannot be read: {error.__cause__}") from error
        self.values = ir.convenience.create_value_mapping(graph, include_subgraphs=False)
        # In running order, each with its message.
        self.nodes = dict(zip(graph, model.graph.node, strict=True))
        self.inputs = [port.name for port in model.graph.input]
        self.outputs = [port.name for port in model.graph.output]
        self.live = set(self.inputs)
        self._consumers: dict[str, list[ir.Node]] = defaultdict(list)
        for node in self.nodes:
            sources = dict.fromkeys(reads(node))
            for name in sources:
                self._consumers[name].append(node)
            if node.op_type not in MEASURES and not self.live.isdisjoint(sources):
                self.live.update(filter(None, output_names(node)))

    def producer(self, name: str) -> ir.Node | None:
        """Returns None for an input or a weight."""
        return self.values[name].producer() if name in self.values else None

    def consumers(self, name: str) -> list[ir.Node]:
        """Returns each once, in running order."""
        return self._consumers.get(name, [])

    def readers_of(self, node: ir.Node) -> list[ir.Node]:
        """Returns the consumers of all its outputs."""
        return [reader for name in output_names(node) for reader in self.consumers(name)]

    def op_of(self, name: str) -> str:
        """Returns the operator that writes a tensor, which is empty for an input or a weight."""
        return node.op_type if (node := self.producer(name)) else ""

    def constant(self, name: str) -> np.ndarray | None:
        return constant_of(self.values.get(name))

    def is_live(self, node: ir.Node) -> bool:
        return not self.live.isdisjoint(output_names(node))

    def live_reads(self, node: ir.Node) -> list[str]:
        return [name for name in reads(node) if name in self.live]

    def origin(self, name: str, through: Collection[str]) -> str:
        """Follows first inputs back from a tensor, for as long as its producer is one of these operators."""
        while (node := self.producer(name)) and node.op_type in through:
            name = reads(node)[0]
        return name

    def upstream(self, names: Iterable[str], until: str = "") -> set[ir.Node]:
        """Returns the nodes that these tensors depend on. The search stops at the tensor `until`."""
        waiting, found = list(names), set()
        while waiting:
            if (
                (name := waiting.pop()) != until
                and (node := self.producer(name)) is not None
                and node not in found
            ):
                found.add(node)
                waiting += reads(node)
        return found

    def downstream(self, nodes: Iterable[ir.Node]) -> set[ir.Node]:
        """Returns these nodes, and all that depend on them."""
        found = set(nodes)
        for node in self.nodes:
            if node in found:
                found.update(self.readers_of(node))
        return found

    def extract(
        self,
        nodes: Collection[ir.Node],
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Sequence[onnx.ValueInfoProto],
    ) -> onnx.ModelProto:
        """Returns a model of these nodes and the weights that they read, with everything else as it is in this one."""
        whole, ports = self.model.graph, {port.name for port in (*inputs, *outputs)}
        read = {name for node in nodes for name in reads(node)} | ports
        graph = onnx.helper.make_graph(
            [message for node, message in self.nodes.items() if node in nodes],
            whole.name,
            inputs,
            outputs,
            [weight for weight in whole.initializer if weight.name in read],
            value_info=[
                i for i in whole.value_info if self.producer(i.name) in nodes and i.name not in ports
            ],
        )
        rest = {field.name: value for field, value in self.model.ListFields() if field.name != "graph"}
        return onnx.ModelProto(graph=graph, **rest)


_last: list[View] = []


def view_of(model: onnx.ModelProto) -> View:
    """Returns the last view again if it shows this very model, which must not have changed since.

    A stage and the check behind it then read one graph. A heavy model is not kept, since its memory counts for more.
    """
    view = next((view for view in _last if view.model is model), None) or View(model)
    _last[:] = [] if is_heavy(model) else [view]
    return view


def _wiring(graph: onnx.GraphProto) -> ir.Graph:
    """Reads the graph without the tensors' declarations, which would take as long to read as all the rest."""
    names = [onnx.TensorProto(name=weight.name, data_type=weight.data_type) for weight in graph.initializer]
    wired = ir.serde.deserialize_graph(
        onnx.GraphProto(node=graph.node, input=graph.input, output=graph.output, initializer=names)
    )
    for weight in filter(lambda weight: weight.name, graph.initializer):
        wired.initializers[weight.name].const_value = ir.serde.deserialize_tensor(weight)
    return wired
