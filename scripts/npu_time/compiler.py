"""The compiler's operations for any lowered model, with no output folder and no pictures."""

import argparse
import hashlib
import json
import tempfile
from pathlib import Path

import numpy as np
import onnx

from pipeline.acuitylite import worker
from pipeline.acuitylite.operations import operations_in
from pipeline.graph.ports import shapes, static
from pipeline.portable.preprocessing import Layout
from pipeline.routes.acuity.conversion import Conversion
from pipeline.routes.acuity.dialects import LID, inputmeta
from pipeline.targets.boards import BOARDS, Target
from pipeline.targets.chips import Quantization

CACHE = Path("build/npu_time")  # what the compiler printed, by the model's hash
# The boards that acuitylite compiles for.
NPUS = {name: board.chip.npu for name, board in BOARDS.items() if board.chip.npu}


def add_board_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--board", choices=list(NPUS), default="vim3")


def printed(model: onnx.ModelProto, board: str, quantization: Quantization = "uint8") -> str:
    stored = model.SerializeToString()
    file = CACHE / f"{hashlib.sha256(stored).hexdigest()}-{NPUS[board].acuitylite_name}-{quantization}.log"
    if not file.is_file():
        shape = static(shapes(model)[model.graph.input[0].name])
        assert shape
        text = _compile(stored, shape, Target(board, quantization))
        CACHE.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    return file.read_text()


def counted(model: onnx.ModelProto, board: str) -> int:
    """Returns the compiler's cycles for a frame in uint8."""
    return sum(one.cycles for one in operations_in(printed(model, board)).values())


def _compile(stored: bytes, shape: tuple[int, ...], target: Target) -> str:
    """Calibrates on one tensor of noise: the cycles depend little on the ranges."""
    layout: Layout = "nchw" if shape[1] < shape[3] else "nhwc"
    conversion = Conversion(
        "model.onnx",
        None,
        (),
        False,
        target,
        shape,
        layout,
        ("noise.npy",),
        False,
        (0.0,) * min(shape[1:]),
        1.0,
    )
    with tempfile.TemporaryDirectory() as temporary:
        (folder := Path(temporary, "work")).mkdir()
        (pictures := Path(temporary, "calibration")).mkdir()
        np.save(pictures / "noise.npy", np.random.default_rng(0).uniform(0, 255, shape).astype(np.float32))
        (pictures / "dataset.txt").write_text("noise.npy\n")
        (folder / "model.onnx").write_bytes(stored)
        with worker.started(worker.interpreter(), folder, 600) as ask:
            ask("start")
            ask("import_onnx", model="model.onnx")
            layers = json.loads((folder / "model.json").read_bytes())["Layers"]
            lid = next(lid for lid, layer in layers.items() if layer["op"] == "input")
            (folder / "model_inputmeta.yml").write_text(inputmeta(conversion).replace(LID, json.dumps(lid)))
            ask(
                "quantize",
                quantizer=conversion.quantizer,
                qtype=target.quantization,
                pictures=1,
                hybrid=False,
            )
            ask("compile", chip=conversion.npu.acuitylite_name)
        return (folder / worker.LOG).read_text(errors="replace")
