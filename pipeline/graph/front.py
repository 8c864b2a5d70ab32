"""Puts nodes between a model's image input and everything that read it."""

import onnx
import onnx_ir as ir

from pipeline.errors import Refused, quoted
from pipeline.graph.edit import Draft
from pipeline.graph.nodes import attribute
from pipeline.graph.ports import Dim, ImageInput
from pipeline.portable.preprocessing import Layout

_TO_NCHW, _TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


class Front:
    """A new input under the old one's name. Build on `start`, which is NCHW, and hand the result to `finish`."""

    def __init__(
        self, model: onnx.ModelProto, image: ImageInput, layout: Layout, axes: dict[str, Dim]
    ) -> None:
        self.draft = Draft(model)
        self._layout = image.layout
        inputs = self.draft.graph.inputs
        position = [value.name for value in inputs].index(image.name)
        self._old = inputs[position]
        if self._old.dtype != ir.DataType.FLOAT or self._old.is_graph_output():
            raise Refused(
                f"input {quoted(image.name)}: [preprocess] and [camera] need a float32 input that is not also "
                f"an output, and this one is {str(self._old.dtype).lower()}; export the model with one"
            )
        self._old.name = self.draft.fresh("network_input")
        shape = ir.Shape([axes[letter] for letter in layout])
        inputs[position] = self.start = ir.Value(name=image.name, shape=shape, type=self._old.type)
        if layout == "nhwc":
            self.start = self.draft.op("Transpose", [self.start], "prep_planar", perm=_TO_NCHW)

    def finish(self, result: ir.Value) -> onnx.ModelProto:
        if self._layout == "nhwc":
            for reader in self._old.consumers():
                undoes = reader.op_type == "Transpose" and list(attribute(reader, "perm", ())) == _TO_NCHW
                if undoes and not reader.outputs[0].is_graph_output():
                    reader.outputs[0].replace_all_uses_with(result)
            result = self.draft.op("Transpose", [result], "prep_interleaved", perm=_TO_NHWC)
        self._old.replace_all_uses_with(result)
        return self.draft.finish()
