"""One node of the tail, as an operator's rule sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx_ir as ir

from pipeline.codegen.values import Unwritable, Value, constant
from pipeline.errors import quoted
from pipeline.graph.nodes import attribute, input_names, input_of, output_names


@dataclass(frozen=True)
class Call:
    node: ir.Node
    opset: int
    computed: Mapping[str, Value]  # the tensors so far that depend on the NPU's outputs
    sample: Mapping[str, np.ndarray]  # every tensor in one run: shapes, types, and the values of the rest

    def has(self, position: int) -> bool:
        return input_of(self.node, position) is not None

    def input(self, position: int = 0) -> Value:
        name = input_names(self.node)[position]
        return self.computed[name] if name in self.computed else constant(self.sample[name])

    def inputs(self) -> list[Value]:
        return [self.input(position) for position in range(len(self.node.inputs))]

    def fixed(self, position: int) -> np.ndarray:
        """An input that must be known before the model runs."""
        name = input_names(self.node)[position]
        if name in self.computed:
            raise Unwritable(f"its input {quoted(name)} depends on the picture")
        return self.sample[name]

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """What older opsets give as an attribute and newer ones as an input."""
        return self.fixed(position).tolist() if self.has(position) else self.attribute(name, default)

    def axis(self, default: int) -> int:
        return self.attribute("axis", default) % self.sample[input_names(self.node)[0]].ndim

    def result(self, position: int = 0) -> np.ndarray:
        """An output in the sample run, for its shape and type."""
        return self.sample[output_names(self.node)[position]]


# A rule may give an output in any shape of the right size; it is then reshaped to that of the sample run.
Translator = Callable[[Call], Value | list[Value]]
