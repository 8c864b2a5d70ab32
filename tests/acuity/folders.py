"""Output folders for tests, and the stand-in toolkit that their scripts run against."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import onnx
import yaml

from pipeline.output.manifest import Accuracy, CalibrationRecord, Manifest, Score
from pipeline.pictures.files import encode
from pipeline.portable.fit import Fit, Size
from pipeline.portable.preprocessing import Preprocessing, from_images
from pipeline.quantize.steps import Quantized
from pipeline.routes.listing import choose_routes, write_routes
from pipeline.routes.route import Job
from pipeline.targets.boards import Target

DIALECTS = ("legacy", "pegasus", "ksnn")
CALIBRATES = {"legacy": "tensorzonex", "pegasus": "quantize", "ksnn": "convert"}
PLAIN = Preprocessing(
    Size(6, 10), "rgb", 1, (0, 0, 0), (1, 1, 1), Fit("letterbox", 114), "graph", Size(6, 10), "rgb", "nchw"
)


def frames_for(preprocessing, count):
    pictures = np.random.default_rng(0).integers(0, 256, (count, 9, 7, 3), np.uint8)
    return [preprocessing.to_frame(picture) for picture in pictures]


def write_folder(folder, target=None, count=3, tuned=None, int16=(), is_hybrid=False, **changes):
    """What `prep run` holds when it writes the scripts, with a placeholder for the model."""
    preprocessing = PLAIN._replace(**changes)
    (folder / "calibration").mkdir(parents=True)
    names = [f"{index}.{'npy' if preprocessing.apply == 'host' else 'png'}" for index in range(count)]
    for name, frame in zip(names, frames_for(preprocessing, count), strict=True):
        if preprocessing.apply == "host":
            np.save(folder / "calibration" / name, preprocessing.to_input(frame))
        else:
            (folder / "calibration" / name).write_bytes(encode(frame))
    (folder / "calibration/dataset.txt").write_text("".join(f"{name}\n" for name in names))
    (folder / "model.onnx").write_text("placeholder")
    if tuned:
        onnx.save(tuned, folder / "model.tuned.onnx")
    score = Score(None, {})
    manifest = Manifest(
        inputs=(),
        outputs=(),
        preprocessing=preprocessing,
        target=target or Target("vim3"),
        calibration=CalibrationRecord(dict.fromkeys(names, "picture")),
        accuracy=Accuracy(None, 1, score, score if tuned else None, int16_layers=int16, is_hybrid=is_hybrid),
    )
    (folder / "manifest.json").write_text(manifest.to_json())
    routes = [name for name in choose_routes(manifest.target, None, preprocessing)[0] if name in DIALECTS]
    job = Job(folder, routes, Quantized(None, manifest.accuracy, None, None), ())
    return preprocessing, write_routes(job, manifest)


def install_stand_ins(root):
    """Lays the stand-ins out as Khadas's SDK is, and gives its bin folder."""
    program = f"#!{sys.executable} -S\n" + (Path(__file__).parent / "stand_in.py").read_text()
    (root / "bin/vcmdtools").mkdir(parents=True)
    (root / "python").mkdir()
    for name in (
        "bin/convertonnx",
        "bin/tensorzonex",
        "bin/ovxgenerator",
        "bin/pegasus.py",
        "python/convert",
    ):
        (root / name).write_text(program)
        (root / name).chmod(0o755)
    return root / "bin"


@dataclass
class Call:
    step: str
    arguments: list
    cwd: str

    def __getitem__(self, flag):
        return self.arguments[self.arguments.index(flag) + 1]

    def path(self, flag):
        return Path(self.cwd, self[flag])


@dataclass
class Ran:
    status: int
    err: str
    calls: dict


def run_script(folder, dialect, toolkit, cwd="/", **environment):
    log = folder.parent / "calls.jsonl"
    log.write_text("")
    done = subprocess.run(
        [folder / dialect / "convert.sh"],
        cwd=cwd,
        env={"PATH": os.environ["PATH"], "ACUITY_PATH": str(toolkit), "CALLS": str(log), **environment},
        capture_output=True,
        text=True,
    )
    calls = [Call(**json.loads(line)) for line in log.read_text().splitlines()]
    return Ran(done.returncode, done.stderr, {call.step: call for call in calls})


def toolkit_inputs(dialect, ran, input_layout="nchw"):
    """What a toolkit computes from the list and flags that it was given, by the vendor's documents."""
    call = ran.calls[CALIBRATES[dialect]]
    layout, reverse = "nchw", False
    if dialect == "pegasus":
        (database,) = yaml.safe_load(call.path("--with-input-meta").read_text())["input_meta"]["databases"]
        (port,) = database["ports"]
        listing, layout = Path(call.cwd, database["path"]), port["layout"]
        reverse, mean, scale = (port["preprocess"][key] for key in ("reverse_channel", "mean", "scale"))
    elif dialect == "legacy":
        listing, reverse = (
            call.path("--source-file"),
            {"0 1 2": False, "2 1 0": True}[call["--reorder-channel"]],
        )
        *mean, divisor = map(float, call["--channel-mean-value"].split(" "))
        scale = 1 / divisor
    else:
        listing = call.path("--source-files")
        *mean, scale = map(float, call["--mean-values"].split(" "))
    lines = listing.read_text().splitlines()
    assert len(lines) == int(call["--batch-size"]) * int(
        call["--epochs" if dialect == "legacy" else "--iterations"]
    )
    for line in lines:
        if line.endswith(".npy"):
            assert (set(mean), scale, reverse) == ({0}, 1, False)
            array = np.load(listing.parent / line)
            yield from_images(array[None], input_layout) if dialect == "legacy" else array
            continue
        pixels = np.atleast_3d(cv2.imread(str(listing.parent / line), cv2.IMREAD_UNCHANGED))[..., ::-1]
        pixels = pixels[..., ::-1] if reverse else pixels
        yield from_images(((pixels - np.array(mean[: pixels.shape[2]])) * scale)[None], layout)
