"""Runs a folder's host code, with onnxruntime behind the stand-ins for the vendor's runtime."""

import contextlib
import io
import os
import runpy
import struct
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock

import numpy as np
import onnx

from pipeline.encoding import Encoding
from pipeline.fit import Fit, Size
from pipeline.graph.ports import shape_of
from pipeline.host import write_host_code
from pipeline.manifest import Manifest, Port
from pipeline.preprocessing import Preprocessing
from pipeline.runtime import Session
from pipeline.target import Target

STAND_INS = Path(__file__).parent / "stand_ins"
GCC = ["gcc", "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", f"-I{STAND_INS}"]
GCC += ["-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
GENERATED = ("model.c", "tail.c", "task.c")
PIXELS = Encoding("uint8", 1.0, 0)
_FORMATS = {"float32": 0, "float16": 1, "uint8": 2, "int8": 3, "int16": 5}


def preprocessing(height, width, **changes):
    size = Size(height, width)
    plain = {"network": size, "frame": size, "color": "rgb", "camera_color": "rgb", "layout": "nchw"}
    plain |= {"divide_by": 1, "mean": (0, 0, 0), "std": (1, 1, 1), "fit": Fit(), "apply": "graph"}
    return Preprocessing(**plain | changes)


def prepare(folder, model, given, task=None, tail=None, encoding=None):
    """Writes a folder as `prep run` would, and gives the notes."""
    onnx.save(model, folder / "model.onnx")
    if tail is not None:
        onnx.save(tail, folder / "tail.onnx")
    first = model.graph.input[0]
    manifest = Manifest(
        inputs=(Port(first.name, shape_of(first), given.layout, None, encoding=encoding),),
        outputs=tuple(Port(port.name, shape_of(port), None, None) for port in model.graph.output),
        preprocessing=given,
        task=task,
        target=Target("vim3"),
    )
    return write_host_code(folder, manifest)


def write_nb(path, inputs, outputs):
    """A .nb that is all header. A tensor is a shape and an `Encoding`, "float16" or "float32"."""
    header = bytearray(392)
    struct.pack_into("<4sII", header, 0, b"VPMN", 0x1000F, 0x88)
    struct.pack_into("<2I", header, 84, len(inputs), len(outputs))
    struct.pack_into("<4I", header, 376, 392, 116 * len(inputs), 392 + 116 * len(inputs), 116 * len(outputs))
    for shape, stored in (*inputs, *outputs):
        header += struct.pack("<7I", len(shape), *(*shape[::-1], *[1] * 6)[:6])
        if isinstance(stored, str):
            numbers = _FORMATS[stored], 0, 0, 77, 77, 77  # 77 is junk in the fields of another scheme
        elif stored.dtype == "uint8":
            numbers = 2, 0, 2, 77, stored.scale, stored.zero_point
        else:
            numbers = _FORMATS[stored.dtype], 0, 1, stored.fl, 77, 77
        header += struct.pack("<3Iifi64x", *numbers)
    path.write_bytes(header)


def encoded(values, stored):
    return values.astype(stored) if isinstance(stored, str) else stored.quantize(values)


def decoded(raw, stored):
    return raw.astype(np.float32) if isinstance(stored, str) else stored.dequantize(raw)


@dataclass
class Ran:
    status: int
    out: str
    err: str

    def numbers(self):
        """The printed lines without their words: class, score and box, or class and pixels."""
        assert self.status == 0, self.err
        lines = [line.split() for line in self.out.splitlines() if line != "nothing found"]
        return np.array([[float(word) for word in line if not word.isalpha()] for line in lines])


@dataclass
class Bench:
    folder: Path
    language: str
    objects: list  # the general C files and the stand-in, compiled once
    stored_input: Encoding | str = "float32"
    stored_outputs: list | None = None  # float32 unless given
    fed: np.ndarray = field(init=False)  # the input as the NPU stored it in the last run

    def __post_init__(self):
        self.model = onnx.load(self.folder / "model.onnx")
        self.shape = shape_of(self.model.graph.input[0])
        self.stored_outputs = self.stored_outputs or ["float32"] * len(self.model.graph.output)
        self.nb = self.folder / "model.nb"
        outputs = list(zip(map(shape_of, self.model.graph.output), self.stored_outputs, strict=True))
        write_nb(self.nb, [(self.shape, self.stored_input)], outputs)
        (self.folder / "libnn_model.so").touch()
        if self.language == "c":
            sources = [self.folder / "board/c" / name for name in GENERATED]
            subprocess.run(
                [*GCC, *sources, *self.objects, "-lm", "-o", self.folder / "run_model"], check=True
            )

    def start(self, *arguments):
        """One run of the program, with whatever answer the stand-in has."""
        arguments = [str(argument) for argument in (self.nb, *arguments)]
        if self.language == "python":
            return _run_python(self.folder / "board/python", arguments)
        done = subprocess.run([self.folder / "run_model", *arguments], capture_output=True, encoding="utf-8")
        assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
        return Ran(done.returncode, done.stdout, done.stderr)

    def feed(self, file):
        """The input that the program makes of a file. The stand-in has no answer, so the run then fails."""
        for stale in self.folder.glob("model.nb.*"):
            stale.unlink()
        ran, written = self.start(file), self.folder / "model.nb.input"
        assert written.exists(), ran.err
        if self.language == "python":  # KSNN takes floats and quantizes them itself
            return encoded(np.fromfile(written, np.float32), self.stored_input).reshape(self.shape)
        return np.fromfile(written, getattr(self.stored_input, "dtype", self.stored_input)).reshape(
            self.shape
        )

    def answer(self, outputs):
        for index, (values, stored) in enumerate(zip(outputs, self.stored_outputs, strict=True)):
            encoded(values, stored).tofile(f"{self.nb}.output{index}")
            decoded(encoded(values, stored), stored).tofile(f"{self.nb}.float{index}")

    def run(self, file, *options):
        """A run in which the NPU's answer is onnxruntime's for the input that the program gave it."""
        self.fed = self.feed(file)
        session = Session(self.model)
        self.answer(session({session.inputs[0]: decoded(self.fed, self.stored_input)}).values())
        return self.start(file, *options)


@contextlib.contextmanager
def importing(folder):
    """Makes the board's modules and the stand-in importable, and forgets them afterwards."""
    with mock.patch.object(sys, "path", [str(folder), str(STAND_INS), *sys.path]):
        try:
            yield
        finally:
            for path in folder.glob("*.py"):
                sys.modules.pop(path.stem, None)


def _run_python(folder, arguments):
    out, err, status = io.TextIOWrapper(io.BytesIO()), io.StringIO(), 0
    with (
        importing(folder),
        mock.patch.multiple(
            sys, argv=["run_model.py", *arguments], stdout=out, stderr=err, dont_write_bytecode=True
        ),
    ):
        try:
            runpy.run_path(os.fspath(folder / "run_model.py"), run_name="__main__")
        except SystemExit as stop:
            status = stop.code if isinstance(stop.code, int) else 1
            err.write(str(stop.code))
    return Ran(status, out.buffer.getvalue().decode(), err.getvalue())


def write_picture(path, picture):
    """An RGB picture as a PPM, which the C program reads without any library."""
    path.write_bytes(b"P6\n# a comment\n%d %d\n255\n" % picture.shape[1::-1] + picture.tobytes())
    return path


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
