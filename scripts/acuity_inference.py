"""Runs a prepared folder's quantized network in acuitylite, for measurements and tests."""

import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pipeline.graph.runtime import Tensors
from pipeline.targets.acuity.lite import worker
from pipeline.targets.acuity.lite.prepared import PreparedFolder
from pipeline.targets.acuity.lite.toolchain import opened


def quantized_outputs(prepared: PreparedFolder, inputs: Iterable[np.ndarray]) -> Iterator[Tensors]:
    """Acuity's own quantized inference, for each float32 input. Writes nothing in the output folder."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        opened(prepared, worker.interpreter(), Path(scratch, "work"), float("inf")) as toolchain,
    ):
        toolchain.import_model()
        toolchain.quantize()
        toolchain.load_quantized()
        yield from map(toolchain.run, inputs)
