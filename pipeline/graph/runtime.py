"""Runs models in onnxruntime, exactly as they are written."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime as ort

from pipeline.graph.release import release_copies

Tensors = dict[str, np.ndarray]
Values = Mapping[str, np.ndarray]  # tensors that are only read

# onnx stamps new files with an IR version before onnxruntime knows it. Later ones add only number types.
NEWEST_IR = 10

_NO_MEMORY = re.compile("bad_alloc|bad allocation|Failed to allocate memory|Cannot allocate memory")

ort.set_default_logger_severity(4)

_arenas = ContextVar("arenas", default=False)


@contextmanager
def with_arenas(wanted: bool) -> Iterator[None]:
    """Sessions made in this block keep their memory from one run to the next, and for as long as they live.

    That saves a simulation a third of its time, and suits a small model that runs on many pictures.
    """
    token = _arenas.set(wanted)
    try:
        yield
    finally:
        _arenas.reset(token)


class DoesNotRun(Exception):
    """onnxruntime would not load or run a model. The message is its reason, less its source positions."""


def _failure(error: Exception) -> Exception:
    """A failed allocation is no fault of the model."""
    if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
        return MemoryError(_reason(error))
    return DoesNotRun(_reason(error))


def _reason(error: Exception) -> str:
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    text = re.sub(r"(/[\w./-]+\.(cc|h):\d+) .*?\)( const)?( \[with .*?\])? ", "", text)
    return " ".join(text.split())[:600]


class Session:
    """A loaded model. Calling it gives its outputs in order, and then the inner tensors named in `also`.

    Graph optimisation is off, so that onnxruntime neither mends a fault nor fuses away a rounding.
    `optimise` turns it on, for float models that run on many pictures. `threads` 0 is one a core.
    `in_order` always runs the first node in the model's list that has its inputs.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        also: Iterable[str] = (),
        *,
        optimise: bool = False,
        threads: int = 0,
        in_order: bool = False,
    ) -> None:
        release_copies(model)
        outputs = {output.name for output in model.graph.output}
        extra = onnx.ModelProto(ir_version=min(model.ir_version, NEWEST_IR))
        extra.graph.output.extend(
            onnx.ValueInfoProto(name=name) for name in dict.fromkeys(also) if name not in outputs
        )
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.enable_cpu_mem_arena = options.enable_mem_pattern = _arenas.get()
        if not optimise:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        if in_order or "Shape" in (node.op_type for node in model.graph.node):
            # In this order a Shape node runs at once, so the tensor that it measures need not be kept.
            options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
        try:
            # Joined protobuf messages merge, which adds the outputs without copying the weights.
            data = model.SerializeToString() + extra.SerializeToString()
            release_copies(model)
            self._session = ort.InferenceSession(
                data,
                options,
                providers=["CPUExecutionProvider"],
            )
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise _failure(error) from error
        # The Python wrapper keeps the file's bytes only to load them again for another provider.
        self._session.disable_fallback()
        self._session._model_bytes = None
        del data
        release_copies(model)
        self.inputs = [port.name for port in self._session.get_inputs()]
        self.outputs = [port.name for port in self._session.get_outputs()]

    def __call__(self, feeds: Values) -> Tensors:
        try:
            values = self._session.run(None, {name: feeds[name] for name in self.inputs})
        except Exception as error:
            raise _failure(error) from error
        return dict(zip(self.outputs, values, strict=True))


def model_of(
    nodes: Iterable[ir.Node | onnx.NodeProto],
    opset: int,
    constants: Mapping[str, np.ndarray],
    inputs: Iterable[onnx.ValueInfoProto] = (),
) -> onnx.ModelProto:
    """A model of some nodes on their own. It has no outputs: name them to `Session`."""
    messages = [ir.serde.serialize_node(node) if isinstance(node, ir.Node) else node for node in nodes]
    graph = onnx.helper.make_graph(messages, "part", list(inputs), [])
    model = onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", opset)], ir_version=NEWEST_IR
    )
    for name, value in constants.items():  # last, since each of the helpers copies what it is given
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def run_nodes(
    nodes: Iterable[ir.Node | onnx.NodeProto],
    opset: int,
    values: Mapping[str, np.ndarray],
    outputs: Iterable[str],
) -> Tensors:
    """Runs some nodes once, given the value of each tensor that they read."""
    return Session(model_of(nodes, opset, values), outputs)({})
