"""What the rules work with: a lowered model to read, a draft to write, and its Convs as arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from pipeline.graph.conv import Conv
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import constant_of, input_names, output_names, reads
from pipeline.graph.origins import origins
from pipeline.graph.ports import static
from pipeline.graph.runtime import Session, model_of
from pipeline.graph.view import View
from pipeline.graph.windows import sweeps
from pipeline.targets.acuity import OPSET
from pipeline.targets.timing.board import board_cycles_of
from pipeline.targets.timing.work import Timing, conv_work


class Editor:
    """`view` shows the model as it was given. Tensors go by their names in it."""

    def __init__(self, model: onnx.ModelProto, timing: Timing) -> None:
        self.view, self.timing = View(model), timing
        declared = (*model.graph.input, *model.graph.value_info, *model.graph.output)
        self._floats = {
            info.name for info in declared if info.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
        }
        self._draft: Draft | None = None
        self._values: dict[str, ir.Value] = {}
        self.count = 0  # of the places that a rule rewrote

    @property
    def draft(self) -> Draft:
        """It is made at the first edit, as most rules find nothing in most models."""
        if self._draft is None:
            self._draft = Draft(self.view.model)
            self._values = ir.convenience.create_value_mapping(self._draft.graph)
        return self._draft

    def nodes(self, *ops: str) -> Iterator[tuple[ir.Node, str, str]]:
        """Yields each node of these operators that gives a feature map, with its first live input and its result."""
        for node in self.view.nodes:
            result = output_names(node)[0]
            if node.op_type in ops and self.view.is_live(node) and len(self.shape(result)) == 4:
                yield node, self.view.live_reads(node)[0], result

    def shape(self, name: str) -> tuple[int, ...]:
        """Returns an empty shape unless the tensor is float32 and of a fixed size."""
        return (static(self.view.shapes.get(name)) or ()) if name in self._floats else ()

    def readers(self, name: str) -> list[ir.Node]:
        """Returns no readers for an output of the model, which must stay whatever else reads it."""
        return [] if name in self.view.outputs else self.view.consumers(name)

    def only_reader(self, name: str) -> ir.Node | None:
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 else None

    def conv_of(self, node: ir.Node | None) -> Conv | None:
        """Returns None for any other node than a Conv with constant weights on a feature map."""
        if node is None or node.op_type != "Conv" or len(shape := self.shape(input_names(node)[0])) != 4:
            return None
        conv = Conv.of(node, constant_of)
        return conv and replace(conv, axes=sweeps(node, shape[2:], conv.weight.shape[2:]))

    def cycles(self, *convs: Conv) -> float:
        """Returns the cycles that a board takes for these Convs."""
        works = (
            work for one in convs for work in conv_work(one.channels, one.weight.shape, one.axes, self.timing)
        )
        return board_cycles_of(works, self.timing)

    def dense_readers(self, name: str) -> dict[str, Conv]:
        """Returns the tensor's readers by their results if they are all dense Convs, and otherwise none."""
        convs = {output_names(node)[0]: self.conv_of(node) for node in self.readers(name)}
        dense = {result: conv for result, conv in convs.items() if conv and conv.group == 1}
        return dense if len(dense) == len(convs) else {}

    def places(self, origin: str, result: str) -> np.ndarray:
        """Finds where in `origin` each value of `result` comes from. The nodes between them only move values."""
        nodes = self.view.upstream([result], until=origin)
        values = {
            name: value
            for node in nodes
            for name in reads(node)
            if (value := self.view.constant(name)) is not None
        }
        messages = [message for node, message in self.view.nodes.items() if node in nodes]
        port = onnx.helper.make_tensor_value_info(origin, onnx.TensorProto.FLOAT, self.shape(origin))
        session = Session(model_of(messages, OPSET, values, [port]), [result])
        return origins(session, {origin: self.shape(origin)})[result]

    def value(self, name: str) -> ir.Value:
        assert self.draft
        return self._values[name]

    def op(self, op: str, inputs: Sequence[ir.Value | None], stem: str, **attributes: Any) -> ir.Value:
        return self.draft.op(op, inputs, stem, **attributes)

    def again(self, node: ir.Node, source: ir.Value, stem: str, **changes: Any) -> ir.Value:
        """Copies the node, with another first input."""
        rest = [self.value(name) if name else None for name in input_names(node)[1:]]
        attributes = {key: held.value for key, held in node.attributes.items()}
        return self.op(node.op_type, [source, *rest], stem, **attributes | changes)

    def conv(self, source: ir.Value, conv: Conv, stem: str) -> ir.Value:
        return conv.written(self.draft, source, stem)

    def put(self, name: str, new: ir.Value) -> None:
        """A freshly made value takes the tensor's place and name. What nothing needs then is dropped."""
        self.draft.replace(self.value(name), new)
        self._values[name] = new

    def finish(self) -> onnx.ModelProto:
        return self.draft.finish() if self.count else self.view.model
