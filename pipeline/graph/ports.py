"""What a model declares: its tensors' shapes and types, and its opset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import onnx

from pipeline.portable.preprocessing import Layout

Dim = int | str | None  # a length, the name of a free axis, or unknown
Shape = tuple[Dim, ...]


@dataclass(frozen=True)
class ImageInput:
    """The input that the config speaks of."""

    name: str
    layout: Layout

    def axis(self, letter: str) -> int:
        """Where "n", "c", "h" or "w" lies."""
        return self.layout.index(letter)


def shape_of(info: onnx.ValueInfoProto) -> Shape | None:
    """None where not even the rank is declared."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    return _parsed(info.type.tensor_type.shape.SerializeToString())


@lru_cache(maxsize=4096)
def _parsed(message: bytes) -> Shape:
    """Walking a message is slow, and a model has thousands of tensors with a few dozen shapes between them."""
    return tuple(
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param or None
        for dim in onnx.TensorShapeProto.FromString(message).dim
    )


def dtype_of(info: onnx.ValueInfoProto) -> np.dtype:
    return onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type)


def shapes(model: onnx.ModelProto) -> dict[str, Shape]:
    """Every tensor's declared shape, weights included."""
    graph = model.graph
    declared = {info.name: shape_of(info) for info in (*graph.value_info, *graph.input, *graph.output)}
    found = {name: shape for name, shape in declared.items() if shape is not None}
    return found | {weight.name: tuple(weight.dims) for weight in graph.initializer}


def axes_of(model: onnx.ModelProto, image: ImageInput) -> dict[str, Dim]:
    """The image input's lengths under the letters "n", "c", "h" and "w"."""
    return dict(zip(image.layout, shapes(model)[image.name], strict=True))


def static(shape: Shape | None) -> tuple[int, ...] | None:
    """The shape, if all its lengths are numbers."""
    if shape is None:
        return None
    lengths = tuple(dim for dim in shape if isinstance(dim, int))
    return lengths if len(lengths) == len(shape) else None


def shape_text(shape: Sequence[Dim] | None) -> str:
    if shape is None:
        return "?"
    # ONNX's shape inference calls what it does not know unk__0, unk__1 and so on.
    words = ["?" if dim is None or str(dim).startswith("unk__") else str(dim) for dim in shape]
    named = any(word[0].isalpha() for word in words)
    return (" x " if named else "x").join(words) or "scalar"


def opset_of(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and those inside its If, Loop and Scan nodes."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == onnx.AttributeProto.GRAPH:
                yield from graphs(attribute.g)


def written(graph: onnx.GraphProto) -> list[str]:
    """Every tensor that one of its nodes writes, in running order."""
    return [name for node in graph.node for name in node.output if name]


def rename_tensors(graph: onnx.GraphProto, names: Mapping[str, str]) -> None:
    """In place and all at once, so that two names can swap. Unlike onnx_ir, it keeps the order of the weights."""
    for inner in graphs(graph):
        for node in inner.node:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names.get(name, name) for name in node.output]
        for item in (*inner.input, *inner.output, *inner.value_info, *inner.initializer):
            item.name = names.get(item.name, item.name)
