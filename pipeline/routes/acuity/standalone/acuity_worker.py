"""Runs acuitylite for prep, in acuitylite's own interpreter (Python 3.8 or later).

Requests and replies are lines of JSON on the two file descriptors that the arguments name. Tensors pass
as .npy files in $TMPDIR, and the toolkit's files lie in the working folder.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
import traceback
from functools import cached_property
from pathlib import Path
from typing import Any

# Taken before the exporter sets variables of its own, under which the simulator computes nothing.
ENVIRONMENT = dict(os.environ)
SHOW_CYCLES = {"NN_EXT_SHOW_PERF": "1", "VIV_VX_DEBUG_LEVEL": "1"}


def _saved(values: Any) -> str:
    import numpy as np

    with tempfile.NamedTemporaryFile(suffix=".npy", delete=False) as file:
        np.save(file, values)
    return file.name


def _layers() -> dict[int, tuple[str, str]]:
    """Each layer's id and operator, by the number that ends its id. File names keep no more of it intact."""
    layers = json.loads(Path("model.json").read_text(encoding="utf-8"))["Layers"]
    return {int(lid.rpartition("_")[2]): (lid, layer["op"]) for lid, layer in layers.items()}


class Acuity:
    """Each public method is a request."""

    def __init__(self) -> None:
        self._settings: dict[str, str] = {}  # the variables of the last export

    def start(self) -> dict[str, Any]:
        import acuitylib
        from acuitylib.vsi_nn import VSInn

        self._package, self._nn = Path(acuitylib.__file__).parent, VSInn()
        version = (self._package / "VERSION").read_text().strip()
        return {"version": version, "complete": hasattr(self._nn, "run_inference_session")}

    def import_onnx(self, model: str) -> None:
        net = self._nn.load_onnx(model)
        self._nn.save_model(net, "model.json")
        self._nn.save_model_data(net, "model.data")

    def import_tflite(self, model: str) -> None:
        """The file's encodings become model.quantize."""
        net = self._nn.load_tflite(model)
        self._nn.save_model(net, "model.json")
        self._nn.save_model_data(net, "model.data")
        self._nn.save_model_quantize(net, "model.quantize")

    def _net(self, quantized: bool) -> Any:
        net = self._nn.create_net()
        self._nn.load_model(net, "model.json")
        self._nn.load_model_data(net, "model.data")
        self._nn.load_model_inputmeta(net, "model_inputmeta.yml")
        if quantized:
            self._nn.load_model_quantize(net, "model.quantize")
        return net

    def infer(self, quantized: bool, pictures: int) -> list[list[str]]:
        """For each of the list's first pictures: the input that Acuity built, and then its outputs."""
        import numpy as np

        layers, found = _layers(), {}
        with tempfile.TemporaryDirectory() as folder:
            self._nn.inference(self._net(quantized), output_path=folder, iterations=pictures)
            for path in Path(folder).iterdir():
                if name := re.fullmatch(r"(?s)iter_(\d+)_(?:.*_)?(\d+)_out0((?:_\d+)*)\.tensor", path.name):
                    shape = [int(length) for length in name[3].split("_")[1:]]
                    place = (int(name[1]), layers[int(name[2])][1] != "input", int(name[2]))
                    found[place] = _saved(np.fromfile(path, np.float32, sep=" ").reshape(shape))
        return [[found[place] for place in sorted(found) if place[0] == index] for index in range(pictures)]

    def dump(self, quantized: bool) -> dict[str, str]:
        """Every port's values for the list's first picture."""
        layers, folder = _layers(), tempfile.mkdtemp()
        self._nn.dump(self._net(quantized), output_path=folder, save_file_type="npy")
        ports = {}
        for path in Path(folder).iterdir():
            name = re.fullmatch(r"(?s)(?:.*_)?(\d+)_(out\d+)_nchw[\d_]*\.npy", path.name)
            if name and int(name[1]) in layers:
                ports[f"@{layers[int(name[1])][0]}:{name[2]}"] = str(path)
        return ports

    def quantize(self, quantizer: str, qtype: str, pictures: int, hybrid: bool) -> None:
        """`hybrid` is a second pass, for the layers that model.quantize lists."""
        net = self._nn.quantize(
            self._net(hybrid), quantizer, qtype, hybrid=hybrid, rebuild=not hybrid, iterations=pictures
        )
        self._nn.save_model_quantize(net, "model.quantize")
        self._nn.save_model(net, "model.json")  # quantizing can add converter layers

    def load_quantized(self) -> None:
        self._nn.build_inference_session(self._net(True))

    def run(self, file: str) -> list[str]:
        import numpy as np

        return [_saved(values) for values in self._nn.run_inference_session([np.load(file)])[1]]

    @cached_property
    def _sdk(self) -> Path:
        folder = Path(tempfile.mkdtemp())
        with tarfile.open(self._package / "vsi_sdk.tar.gz") as archive:
            archive.extractall(folder, (item for item in archive if "/prebuilt-sdk/" in item.name))
        return folder / "vsi_sdk/prebuilt-sdk/x86_64_linux"

    def _export(self, chip: str, settings: dict[str, str]) -> Path:
        """Gives the folder of the .nb and its C program: a temporary one, as make cannot take every path."""
        for variable in self._settings:
            os.environ.pop(variable, None)
        os.environ.update(settings)
        self._settings = settings
        folder = Path(tempfile.mkdtemp())
        (folder / "target").write_text(chip)  # the package's way to name the chip
        self._nn.export_ovxlib(
            self._net(True),
            output_path=str(folder / "case/model"),
            dtype="quantized",
            pack_nbg_unify=True,
            optimize=chip,
            viv_sdk=str(self._sdk),
            licence=str(folder / "target"),
        )
        if not (folder / "case_nbg_unify/network_binary.nb").is_file():
            raise RuntimeError("the exporter wrote no network_binary.nb")
        return folder / "case_nbg_unify"

    def compile(self, chip: str) -> None:
        """The compiler prints its cycles for each operation."""
        shutil.copytree(self._export(chip, SHOW_CYCLES), "nbg_unify", dirs_exist_ok=True)
        shutil.copyfile("nbg_unify/network_binary.nb", "model.nb")

    def compile_for_simulator(self, chip: str, file: str, without: list[str]) -> None:
        """Writes the network again, `without` some of the chip's features, and builds its program."""
        case = self._export(chip, {f"VIV_VX_ENABLE_{feature}": "0" for feature in without})
        shutil.copyfile(case / "network_binary.nb", file)
        environment = dict(ENVIRONMENT, VIVANTE_SDK_DIR=str(self._sdk))
        subprocess.run(
            ["make", "-f", "makefile.linux", "USE_IDE_LIB=1"], cwd=case, env=environment, check=True
        )
        self._program = case / "model"

    def simulate(self, chip: str, network: str, file: str, folder: str, seconds: float) -> str | None:
        """Runs a .nb on an input file, for its dumps in `folder`. Says why, if it does not get to its end.

        With `seconds` of 0 it has no time limit of its own.
        """
        return self._on_simulator(chip, [str(self._program), network, file], folder, seconds)[0]

    def run_host_code(self, chip: str, board: str, network: str, folder: str) -> tuple[str | None, list[str]]:
        """Builds a copy of the C program in `board` for OpenVX, and runs its --check, for its dumps in `folder`.

        Gives why it did not end well, if so, and what it printed.
        """
        copy = Path(tempfile.mkdtemp(), "board")
        shutil.copytree(board, copy)
        settings = ["NPU=openvx", f"OPENVX={self._sdk}", "STB=", "CC=gcc", "CFLAGS=-O1"]
        subprocess.run(["make", "-B", *settings, "run_model"], cwd=copy / "c", env=ENVIRONMENT, check=True)
        return self._on_simulator(
            chip, [str(copy / "c/run_model"), network, "--check", "--dump", "."], folder, 0
        )

    def _on_simulator(
        self, chip: str, program: list[str], folder: str, seconds: float
    ) -> tuple[str | None, list[str]]:
        environment = dict(ENVIRONMENT, LD_LIBRARY_PATH=str(self._sdk / "lib"), VSIMULATOR_CONFIG=chip)
        command = ["timeout", "--foreground", str(seconds), "stdbuf", "-oL", *program]
        printed = []
        with subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.PIPE) as process:
            for line in process.stdout or ():
                printed.append(line.decode(errors="replace").rstrip("\n"))
                print(printed[-1])
                if b"MMU exception" in line:  # after which it spins for ever
                    process.terminate()
                    return "an MMU exception", printed
        return f"exit status {process.returncode}" if process.returncode else None, printed


def _end_with_parent(parent: int) -> None:
    """A prep that was killed outright cannot clean up."""
    while os.getppid() == parent:
        time.sleep(0.5)
    shutil.rmtree(os.environ["TMPDIR"], ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def main() -> None:
    threading.Thread(target=_end_with_parent, args=(os.getppid(),), daemon=True).start()
    acuity = Acuity()
    with open(int(sys.argv[1])) as requests, open(int(sys.argv[2]), "w") as replies:
        for line in requests:
            name, arguments = json.loads(line)
            print(f"prep: {name} {arguments}", flush=True)
            try:
                reply = {"result": getattr(acuity, name)(**arguments)}
            except (Exception, SystemExit) as error:  # Acuity exits where others would raise
                traceback.print_exc()
                reply = {"error": "" if isinstance(error, SystemExit) else f"{type(error).__name__}: {error}"}
            print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
