"""A private, editable copy of a model."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
from numpy.typing import ArrayLike, DTypeLike
from onnx_ir.passes.common import RemoveUnusedNodesPass

from pipeline.graph.ports import graphs
from pipeline.graph.release import release_copies
from pipeline.graph.shapes import with_shapes


class Draft:
    """Edit `graph` with onnx_ir and the methods here, in any order; `finish` gives the new model."""

    def __init__(self, model: onnx.ModelProto) -> None:
        release_copies(model)
        self.model = ir.serde.deserialize_model(copy.deepcopy(model))  # onnx_ir writes names through to it
        self.graph = self.model.graph
        self._taken: set[str] = set()
        for graph in graphs(model.graph):
            self._taken.update(item.name for item in (*graph.input, *graph.initializer, *graph.node))
            self._taken.update(name for node in graph.node for name in node.output)

    def fresh(self, stem: str) -> str:
        """A name that no tensor or node has."""
        name, count = stem, 1
        while name in self._taken:
            count += 1
            name = f"{stem}_{count}"
        self._taken.add(name)
        return name

    def constant(self, stem: str, value: ArrayLike, dtype: DTypeLike | None = None) -> ir.Value:
        tensor = ir.Tensor(np.array(value, dtype, order="C"), name=self.fresh(stem))
        constant = ir.Value(
            name=tensor.name,
            const_value=tensor,
            shape=tensor.shape,
            type=ir.TensorType(tensor.dtype),
        )
        self.graph.register_initializer(constant)
        return constant

    def node(
        self, op: str, inputs: Sequence[ir.Value | None], stem: str, outputs: int = 1, **attributes: Any
    ) -> ir.Node:
        node = ir.node(op, inputs, attributes, num_outputs=outputs)
        for output in node.outputs:
            output.name = self.fresh(stem)
        node.name = node.outputs[0].name
        self.graph.append(node)
        return node

    def op(self, op: str, inputs: Sequence[ir.Value | None], stem: str, **attributes: Any) -> ir.Value:
        """Adds a node with one output, and gives that output."""
        return self.node(op, inputs, stem, **attributes).outputs[0]

    def replace(self, old: ir.Value, new: ir.Value) -> None:
        """`new`, a freshly made value that does not depend on `old`, takes over its readers and its name."""
        name = old.name
        old.name = self.fresh(f"{name}_old")
        new.name = name
        new.type, new.shape = new.type or old.type, new.shape if new.shape is not None else old.shape
        ir.convenience.replace_all_uses_with(old, new, replace_graph_outputs=True)

    def replace_node(self, old: ir.Node, new: ir.Value) -> ir.Node:
        """`new` takes the place of the node's result, and its producer is named after it. Returns that producer."""
        self.replace(old.outputs[0], new)
        self.graph.remove(old, safe=True)
        producer = new.producer()
        assert producer
        producer.name = new.name
        return producer

    def finish(self) -> onnx.ModelProto:
        """The model, sorted, without what no output needs, and with every shape inferred afresh."""
        self.graph.sort()
        RemoveUnusedNodesPass()(self.model)
        return with_shapes(ir.serde.serialize_model(self.model))
