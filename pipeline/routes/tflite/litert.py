"""Runs a `.tflite` in LiteRT, with the ONNX model's shapes at both ends."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from pipeline.graph.runtime import DoesNotRun, Tensors
from pipeline.output.manifest import Port
from pipeline.quantize.parallel import WORKERS
from pipeline.routes.tflite.graph import in_order, order_of, picked
from pipeline.targets.encoding import Encoding


class LiteRT:
    """`reference` takes the slow kernels, which refuse more faults than the others, and keeps every tensor."""

    def __init__(
        self, contents: bytes, ports: Sequence[Port], *, reference: bool = False, onnx_order: bool = False
    ) -> None:
        """`ports` are the input and the outputs. With `onnx_order`, the file has their axes as ONNX does."""
        self._orders = {
            port.name: in_order(len(port.shape)) if onnx_order else order_of(port) for port in ports
        }
        kernels = (
            OpResolverType.BUILTIN_REF if reference else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
        )
        self._ports, self._one_at_a_time = ports, threading.Lock()
        with _failing():
            self._interpreter = Interpreter(
                model_content=contents,
                num_threads=WORKERS,
                experimental_op_resolver_type=kernels,
                experimental_preserve_all_tensors=reference,
            )
            self._interpreter.allocate_tensors()
        self._details = [*self._interpreter.get_input_details(), *self._interpreter.get_output_details()]
        if [tuple(one["shape"]) for one in self._details] != [
            picked(port.shape, self._orders[port.name]) for port in ports
        ]:
            raise DoesNotRun("its input and outputs are not the model's")

    def __call__(self, feeds: Mapping[str, np.ndarray]) -> Tensors:
        with self._one_at_a_time, _failing():
            (source, given), *outputs = zip(self._ports, self._details, strict=True)
            values = feeds[source.name].transpose(self._orders[source.name])
            self._interpreter.set_tensor(given["index"], _encoding(given).quantize(values))
            self._interpreter.invoke()
            return {port.name: self._output(port, details) for port, details in outputs}

    def _output(self, port: Port, details: dict[str, Any]) -> np.ndarray:
        stored = self.tensor(details["index"]).transpose(np.argsort(self._orders[port.name]))
        values = _encoding(details).dequantize(stored) if stored.dtype == np.uint8 else stored
        return np.ascontiguousarray(values, port.dtype).reshape(stored.shape)

    @property
    def scales(self) -> list[float]:
        """Returns the scale of each port that has one."""
        return [scale for details in self._details if (scale := details["quantization"][0])]

    def tensor(self, place: int) -> np.ndarray:
        return self._interpreter.get_tensor(place)


def _encoding(details: dict[str, Any]) -> Encoding:
    return Encoding("uint8", *details["quantization"])


@contextmanager
def _failing() -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError) as error:
        raise DoesNotRun(" ".join(str(error).split())) from None
