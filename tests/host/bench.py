"""Runs a folder's host code, with onnxruntime behind the stand-ins for the vendor's runtime."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np
import onnx

from pipeline.graph.ports import shape_of
from pipeline.graph.runtime import Session
from pipeline.host import write_host_code
from pipeline.output.manifest import Manifest, Port
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.stored.older import with_form
from pipeline.targets.boards import Target
from pipeline.targets.encoding import Encoding
from tests.nb_files import nb_bytes

PIXELS = Encoding("uint8", 1.0, 0)


def preprocessing(height, width, **changes):
    size = Size(height, width)
    plain = {"network": size, "frame": size, "color": "rgb", "camera_color": "rgb", "layout": "nchw"}
    plain |= {"divide_by": 1, "mean": (0, 0, 0), "std": (1, 1, 1), "fit": Fit(), "apply": "graph"}
    return Preprocessing(**plain | changes)


def prepare(folder, model, given, task=None, tail=None, encoding=None, names=(), form=None, board="vim3"):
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
        output_form=form and asdict(form),
        target=Target(board),
    )
    manifest = with_form(folder, manifest)
    manifest = replace(manifest, names=tuple(names or manifest.names))
    (folder / "manifest.json").write_text(manifest.to_json(), encoding="utf-8")
    return write_host_code(folder, manifest)


def encoded(values, stored):
    return values.astype(stored) if isinstance(stored, str) else stored.quantize(values)


def decoded(raw, stored):
    return raw.astype(np.float32) if isinstance(stored, str) else stored.dequantize(raw)


@dataclass
class Bench:
    folder: Path
    stack: Callable  # one of tests.host.stacks
    stored_input: Encoding | str = "float32"
    stored_outputs: list | None = None  # float32 unless given
    fed: np.ndarray = field(init=False)  # the input as the NPU stored it in the last run

    def __post_init__(self):
        self.model = onnx.load(self.folder / "model.onnx")
        self.shape = shape_of(self.model.graph.input[0])
        self.stored_outputs = self.stored_outputs or ["float32"] * len(self.model.graph.output)
        self.nb = self.folder / "model.nb"
        self.compile()
        self._program = self.stack(self.folder)

    def compile(self, order=None, spelling="attach_{op}_{node}/out0_{place}", chip=0x88):
        """Writes the .nb, with the model's outputs in this order."""
        graph = self.model.graph
        self.order = order or range(len(graph.output))
        writers = [
            next(node for node in graph.node if graph.output[i].name in node.output) for i in self.order
        ]
        layers = [spelling.format(op=w.op_type, node=w.name, place=place) for place, w in enumerate(writers)]
        outputs = [(shape_of(graph.output[i]), self.stored_outputs[i]) for i in self.order]
        self.nb.write_bytes(nb_bytes([(self.shape, self.stored_input)], outputs, layers, chip))

    def start(self, *arguments):
        """One run of the program, with whatever answer the stand-in has."""
        return self._program([str(argument) for argument in (self.nb, *arguments)])

    def feed(self, file):
        """The input that the program makes of a file. The stand-in has no answer, so the run then fails."""
        for stale in self.folder.glob("model.nb.*"):
            stale.unlink()
        ran = self.start(file)
        assert Path(f"{self.nb}.input").exists(), ran.err
        return self.received()

    def received(self):
        dtype = getattr(self.stored_input, "dtype", self.stored_input)
        return np.fromfile(f"{self.nb}.input", dtype).reshape(self.shape)

    def answer(self, outputs):
        outputs = list(outputs)
        for place, index in enumerate(self.order):
            encoded(outputs[index], self.stored_outputs[index]).tofile(f"{self.nb}.output{place}")

    def run(self, file, *options):
        """A run in which the NPU's answer is onnxruntime's for the input that the program gave it."""
        self.fed = self.feed(file)
        session = Session(self.model)
        self.answer(session({session.inputs[0]: decoded(self.fed, self.stored_input)}).values())
        return self.start(file, *options)


def write_picture(path, picture):
    """An RGB picture as a PPM, which the C program reads without any library."""
    path.write_bytes(b"P6\n# a comment\n%d %d\n255\n" % picture.shape[1::-1] + picture.tobytes())
    return path


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
