"""Small output folders with a simulation, and boards that make mistakes."""

from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
import onnx

from pipeline.board.reference import write_reference
from pipeline.graph.runtime import Session
from pipeline.output import paths
from pipeline.output.describe import describe
from pipeline.output.manifest import Manifest
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing
from pipeline.quantize.steps import quantize
from pipeline.targets.boards import Target
from pipeline.targets.chips import A311D
from tests.nb_files import nb_bytes
from tests.support import build, random


def picture(seed):
    """Soft patches of colour."""
    patches = np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)
    return cv2.resize(patches, (96, 64), interpolation=cv2.INTER_CUBIC)


def network(size, channels, layout, gain, softmax):
    """Three Convs deep, with two outputs of one size and a third of another."""
    shape = (
        (1, channels, size.height, size.width) if layout == "nchw" else (1, size.height, size.width, channels)
    )
    planes = "Identity(x)" if layout == "nchw" else "Transpose<perm=[0,3,1,2]>(x)"
    last = "g = GlobalMaxPool(c3) f = Flatten(g) coarse = Softmax(f)" if softmax else "coarse = Relu(c3)"
    return build(
        f"""net (float{list(shape)} x) => (float[] boxes, float[] scores, float[] coarse) {{
            p = {planes}
            c1 = Conv<pads=[1,1,1,1], strides=[2,2]>(p, w1, b1) r1 = Relu(c1)
            c2 = Conv<pads=[1,1,1,1]>(r1, w2, b2) r2 = Relu(c2)
            boxes = Conv(r2, w3) scores = Conv(r2, w4)
            c3 = Conv<strides=[2,2]>(r2, w5) {last}
        }}""",
        w1=random(8, channels, 3, 3, seed=1) * np.float32(gain / 4),
        b1=random(8, seed=2),
        w2=random(8, 8, 3, 3, seed=3) / 8,
        b2=random(8, seed=4),
        w3=random(4, 8, 1, 1, seed=5),
        w4=random(4, 8, 1, 1, seed=6) / 3,
        w5=random(6, 8, 2, 2, seed=7) / 6,
    )


@dataclass
class Folder:
    path: Path
    manifest: Manifest
    frame: np.ndarray

    @property
    def input(self):
        return self.manifest.preprocessing.to_input(self.frame)

    def run(self, tensor=None, model="model.sim.onnx"):
        tensor = self.input if tensor is None else tensor
        feed = np.ascontiguousarray(tensor, np.float32).reshape(self.input.shape)
        return list(Session(onnx.load(self.path / model))({"x": feed}).values())

    def stored(self, outputs):
        pairs = zip(self.manifest.outputs, outputs, strict=True)
        return [port.encoding.quantize(values) if port.encoding else values for port, values in pairs]


def make_folder(
    path, height, width, *, apply="graph", layout="nchw", color="rgb", dtype="uint8", softmax=False
):
    size, channels = Size(height, width), 1 if color == "gray" else 3
    mean, std = (0.4, 0.45, 0.5)[:channels], (0.22, 0.22, 0.22)[:channels]
    preprocessing = Preprocessing(size, color, 255, mean, std, Fit(), apply, size, color, layout)
    model = network(size, channels, layout, 1 / 100 if apply == "graph" else 1, softmax)
    frames = [preprocessing.to_frame(picture(seed)) for seed in range(4)]
    tensors = [preprocessing.to_input(frame) for frame in frames]
    quantized = quantize(
        model,
        chip=A311D,
        quantization=dtype,
        calibration=tensors[:3],
        unseen=tensors[3:],
        decoder=None,
        tune=False,
        pixel_input=apply == "graph",
    )
    inputs, outputs = (
        tuple(replace(port, encoding=quantized.delivered.encodings.get(port.name)) for port in ports)
        for ports in describe(model)
    )
    manifest = Manifest(
        inputs=inputs,
        outputs=outputs,
        preprocessing=preprocessing,
        target=Target("vim3", dtype),
        accuracy=quantized.accuracy,
    )
    onnx.save(model, path / "model.onnx")
    onnx.save(quantized.sim, path / "model.sim.onnx")
    (path / paths.MANIFEST).write_text(manifest.to_json())
    write_reference(path, manifest, frames[:1])
    return Folder(path, manifest, frames[0])


def khadas_nb(inputs, outputs, layers=None):
    """The header of a Khadas .nb for these ports, and a trailer that gives the outputs these layers."""
    return nb_bytes(*([(port.shape, port.encoding) for port in side] for side in (inputs, outputs)), layers)


def compiled_in_order(folder, order, spelling="attach_{op}_{name}/out0_{at}"):
    """The folder's model as a .nb with its outputs in this order."""
    ports = [folder.manifest.outputs[place] for place in order]
    ops = {node.output[0]: node.op_type for node in onnx.load(folder.path / "model.onnx").graph.node}
    layers = [spelling.format(op=ops[port.name], name=port.name, at=at) for at, port in enumerate(ports)]
    return khadas_nb(folder.manifest.inputs, ports, layers)


def dump(folder, outputs, suffix=".txt", names=None):
    """Writes outputs as the vendor's program does, and gives the files."""
    files = []
    for index, values in enumerate(outputs):
        stem = names[index] if names else "_".join(map(str, [f"output{index}", *values.shape[::-1]]))
        files.append(folder / (stem + suffix))
        if suffix == ".npy":
            np.save(files[-1], values)
        elif suffix in (".dat", ".bin"):
            files[-1].write_bytes(values.tobytes())
        else:
            np.savetxt(files[-1], values.ravel(), "%f")
    return files
