"""Runs models in onnxruntime, exactly as they are written."""

import re
from collections.abc import Iterable, Mapping

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

Tensors = dict[str, np.ndarray]

# onnx stamps new files with an IR version before onnxruntime knows it. Later ones add only number types.
NEWEST_IR = 10

ort.set_default_logger_severity(4)


class DoesNotRun(Exception):
    """onnxruntime would not load or run a model. The message is its reason, less its source positions."""


def _reason(error: Exception) -> str:
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(r"(/[\w./-]+\.(cc|h):\d+) .*?\)( const)?( \[with .*?\])? ", "", text)
    return " ".join(text.split())[:600]


class Session:
    """A loaded model. Calling it gives its outputs in order, and then the inner tensors named in `also`.

    Graph optimisation is off, so that onnxruntime neither mends a fault nor fuses away a rounding.
    `optimise` turns it on, for float models that run on many pictures. `threads` 0 is one a core.
    """

    def __init__(
        self, model: onnx.ModelProto, also: Iterable[str] = (), *, optimise: bool = False, threads: int = 0
    ) -> None:
        outputs = {output.name for output in model.graph.output}
        extra = onnx.ModelProto(ir_version=min(model.ir_version, NEWEST_IR))
        extra.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in dict.fromkeys(also) if name not in outputs
        )
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if "Shape" in (node.op_type for node in model.graph.node):
            # In this order a Shape node runs at once, so the tensor that it measures need not be kept.
            options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        try:
            # Joined protobuf messages merge, which adds the outputs without copying the weights.
            self._session = ort.InferenceSession(
                model.SerializeToString() + extra.SerializeToString(),
                options,
                providers=["CPUExecutionProvider"],
            )
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise DoesNotRun(_reason(error)) from error
        self.inputs = [port.name for port in self._session.get_inputs()]
        self.outputs = [port.name for port in self._session.get_outputs()]

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> Tensors:
        try:
            values = self._session.run(None, {name: feeds[name] for name in self.inputs})
        except Exception as error:
            raise DoesNotRun(_reason(error)) from error
        return dict(zip(self.outputs, values, strict=True))


def model_of(
    nodes: Iterable[ir.Node | onnx.NodeProto],
    opset: int,
    constants: Mapping[str, np.ndarray],
    inputs: Iterable[onnx.ValueInfoProto] = (),
) -> onnx.ModelProto:
    """A model of some nodes on their own. It has no outputs: name them to `Session`."""
    messages = [ir.serde.serialize_node(node) if isinstance(node, ir.Node) else node for node in nodes]
    weights = [onnx.numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    graph = onnx.helper.make_graph(messages, "part", list(inputs), [], weights)
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=NEWEST_IR
    )


def run_nodes(
    nodes: Iterable[ir.Node | onnx.NodeProto],
    opset: int,
    values: Mapping[str, np.ndarray],
    outputs: Iterable[str],
) -> Tensors:
    """Runs some nodes once, given the value of each tensor that they read."""
    return Session(model_of(nodes, opset, values), outputs)({})
