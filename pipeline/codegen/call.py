"""One node of the tail, as an operator's rule sees it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from pipeline.codegen.values import Unwritable, Value, constant
from pipeline.errors import quoted


@dataclass(frozen=True)
class Call:
    node: onnx.NodeProto
    opset: int
    computed: Mapping[str, Value]  # the tensors so far that depend on the NPU's outputs
    sample: Mapping[str, np.ndarray]  # every tensor in one run: shapes, types, and the values of the rest

    def has(self, position: int) -> bool:
        return position < len(self.node.input) and bool(self.node.input[position])

    def input(self, position: int = 0) -> Value:
        name = self.node.input[position]
        return self.computed[name] if name in self.computed else constant(self.sample[name])

    def inputs(self) -> list[Value]:
        return [self.input(position) for position in range(len(self.node.input))]

    def fixed(self, position: int) -> np.ndarray:
        """An input that must be known before the model runs."""
        name = self.node.input[position]
        if name in self.computed:
            raise Unwritable(f"its input {quoted(name)} depends on the picture")
        return self.sample[name]

    def attribute(self, name: str, default: Any = None) -> Any:
        for attribute in self.node.attribute:
            if attribute.name == name:
                value = onnx.helper.get_attribute_value(attribute)
                return value.decode() if isinstance(value, bytes) else value
        return default

    def setting(self, name: str, position: int, default: Any = None) -> Any:
        """What older opsets give as an attribute and newer ones as an input."""
        return self.fixed(position).tolist() if self.has(position) else self.attribute(name, default)

    def axis(self, default: int) -> int:
        return self.attribute("axis", default) % self.sample[self.node.input[0]].ndim

    def result(self, position: int = 0) -> np.ndarray:
        """An output in the sample run, for its shape and type."""
        return self.sample[self.node.output[position]]


# A rule may give an output in any shape of the right size; it is then reshaped to that of the sample run.
Rule = Callable[[Call], Value | list[Value]]
