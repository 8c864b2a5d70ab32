"""The steps that pegasus/convert.sh takes with TFLITE=1, in the real acuitylite."""

import shutil

import numpy as np
import pytest
import yaml

from pipeline.acuitylite import worker
from pipeline.acuitylite.compiled import check_header
from pipeline.acuitylite.prepared import read_prepared
from pipeline.acuitylite.toolchain import opened
from pipeline.board import readers
from pipeline.routes.tflite.deliver import open_tflite
from pipeline.routes.tflite.litert import Interpreter
from tests.acuity.runs import needs, run_sample

pytestmark = pytest.mark.acuity


def encodings_in(file):
    """Of every uint8 tensor, weights too."""
    tensors = Interpreter(str(file)).get_tensor_details()
    return {tensor["quantization"] for tensor in tensors if tensor["dtype"] == np.uint8}


def encodings_of(quantize):
    entries = yaml.safe_load(quantize.read_text())["quantize_parameters"].values()
    return {
        (np.float32(entry["scale"]).item(), np.array(entry["zero_point"]).item())
        for entry in entries
        if entry["qtype"] in ("u8", "uint8")
    }


@pytest.mark.parametrize("variable", [pytest.param(worker.NEW, marks=pytest.mark.acuity_in_ci), worker.OLD])
def test_the_import_keeps_every_encoding_and_compiles(tmp_path, variable):
    needs(variable)
    needs(worker.NEW)
    run_sample(tmp_path / "out")
    prepared = read_prepared(tmp_path / "out")
    with opened(prepared, worker.interpreter(variable), tmp_path / "scratch/work", 600) as toolchain:
        # As pegasus/convert.sh does with TFLITE=1, which leaves nothing to quantize.
        toolchain._step(
            "importing", "import_tflite", model=str(toolchain.prepared.folder / "pegasus/model.tflite")
        )
        toolchain.describe_input()
        wanted = encodings_in(prepared.folder / "model.tflite")
        assert len(wanted) > 100
        assert encodings_of(toolchain.folder / "model.quantize") == wanted

        ((_, *outputs),) = toolchain.infer(1, quantized=True)
        in_litert = open_tflite(prepared.folder, prepared.manifest)(prepared.input(0))
        for got, values in zip(outputs, in_litert.values(), strict=True):
            assert np.linalg.norm(got - values) < 0.15 * np.linalg.norm(values)

    # The older package holds no compiler, so the newer one takes the imported files of both.
    with opened(prepared, worker.interpreter(), tmp_path / "scratch/compiled", 600) as compiler:
        shutil.copytree(
            toolchain.folder, compiler.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*.log")
        )
        compiler.compile()
    header = readers.read(compiler.folder / "model.nb")
    assert header.chip == 0x88
    assert check_header(prepared, header)[1] == []
