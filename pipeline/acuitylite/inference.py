"""Runs a prepared folder's quantized network in acuitylite."""

import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pipeline.acuitylite import worker
from pipeline.acuitylite.prepared import PreparedFolder
from pipeline.acuitylite.toolchain import opened
from pipeline.graph.runtime import Tensors


@contextmanager
def quantized_network(prepared: PreparedFolder) -> Iterator[Callable[[np.ndarray], Tensors]]:
    """Acuity's own quantized inference, for a float32 input. Writes nothing in the output folder."""
    one_at_a_time = threading.Lock()

    def run(values: np.ndarray) -> Tensors:
        with one_at_a_time:
            return toolchain.run(values)

    with (
        tempfile.TemporaryDirectory() as scratch,
        opened(prepared, worker.interpreter(), Path(scratch, "work"), float("inf")) as toolchain,
    ):
        toolchain.import_model()
        toolchain.quantize()
        toolchain.load_quantized()
        yield run
