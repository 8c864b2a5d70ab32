"""acuitylite at work on one prepared folder: its steps, with NumPy arrays in and out."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import progress
from pipeline.acuitylite import worker
from pipeline.acuitylite.prepared import PreparedFolder
from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.graph.runtime import Tensors
from pipeline.output import paths
from pipeline.routes.acuity.dialects import LID, inputmeta
from pipeline.routes.acuity.nodes import node_list
from pipeline.routes.acuity.standalone.write_ranges import Match, Mismatch, rewrite
from pipeline.targets.layer_names import confused

DUMPS = "simulator"
SIMULATOR_NB = f"{DUMPS}/simulator_only.nb"


class Toolchain:
    """Its files lie in `folder`, which has ../calibration beside it as in the output folder."""

    def __init__(
        self, prepared: PreparedFolder, folder: Path, python: worker.Interpreter, ask: worker.Worker
    ) -> None:
        self.prepared, self.folder, self._worker = prepared, folder, ask
        self._chip = prepared.conversion.npu.acuitylite_name
        self.model = read_model(prepared.folder / prepared.conversion.model)
        try:
            with progress.working("Starting acuitylite"):
                about = ask("start")
        except worker.ToolFailed as error:
            if ask.out_of_time:
                raise CheckFailed(f"acuitylite failed to start: {error}") from None
            raise Refused(
                f"{python.variable}: acuitylite does not start in {quoted(python.path)} ({error});"
                f" {worker.how_to_get(python.variable)}"
            ) from None
        self.version: str = about["version"]
        self.complete: bool = about["complete"]  # older versions only import, infer from a list and quantize

    def _ask(self, doing: str, request: str, **arguments: Any) -> Any:
        try:
            return self._worker(request, **arguments)
        except worker.ToolFailed as error:
            raise CheckFailed(f"acuitylite {self.version} failed while {doing}: {error}") from None

    def _step(self, doing: str, request: str, **arguments: Any) -> Any:
        with progress.working(doing[0].upper() + doing[1:]):
            return self._ask(doing, request, **arguments)

    def layers(self) -> dict[str, Any]:
        return json.loads((self.folder / "model.json").read_bytes())["Layers"]

    def match(self) -> Match:
        return Match(node_list(self.model), self.layers())

    def import_model(self) -> None:
        conversion = self.prepared.conversion
        try:
            self._step(f"importing {conversion.model}", "import_onnx", model=f"../{conversion.model}")
        except CheckFailed as error:
            raise CheckFailed(". ".join([str(error), *confused(self.model.graph)])) from None
        self.describe_input()

    def describe_input(self) -> None:
        inputs = [lid for lid, layer in self.layers().items() if layer["op"] == "input"]
        if len(inputs) != 1:
            raise CheckFailed(f"acuitylite {self.version} imported {len(inputs)} inputs, and there is one")
        text = inputmeta(self.prepared.conversion).replace(LID, json.dumps(inputs[0], ensure_ascii=False))
        (self.folder / "model_inputmeta.yml").write_text(text, encoding="utf-8")

    def infer(self, pictures: int, *, quantized: bool) -> list[list[np.ndarray]]:
        """For each of the list's first pictures: the input that Acuity built, and then its outputs."""
        runs = self._step(
            "running the list's first pictures", "infer", quantized=quantized, pictures=pictures
        )
        return [[_taken(file) for file in files] for files in runs]

    def dump(self, *, quantized: bool) -> dict[str, Path]:
        """By port, a .npy file of its values for the list's first picture."""
        ports = self._step("dumping every layer", "dump", quantized=quantized)
        return {port: Path(file) for port, file in ports.items()}

    def quantize(self, *, hybrid: bool = False) -> None:
        """Leaves model.quantize with the tuned ranges in it, if there are any."""
        conversion = self.prepared.conversion
        settings = {
            "quantizer": conversion.quantizer,
            "qtype": conversion.target.quantization,
            "pictures": len(conversion.files),
        }
        self._step(f"calibrating on {len(conversion.files)} pictures", "quantize", **settings, hybrid=False)
        if conversion.in_int16(hybrid=hybrid):
            self._write(paths.MANIFEST, int16=True)
            self._step("calibrating again with int16 layers", "quantize", **settings, hybrid=True)
        if conversion.ranges:
            self._write(conversion.ranges, int16=False)

    def _write(self, source: str, *, int16: bool) -> None:
        try:
            rewrite(
                str(self.folder / "model.quantize"), self.match(), str(self.prepared.folder / source), int16
            )
        except Mismatch as error:
            raise CheckFailed(f"{source}: {error}") from None

    def load_quantized(self) -> None:
        self._step("loading the quantized network", "load_quantized")

    def run(self, values: np.ndarray) -> Tensors:
        """The loaded network's outputs, dequantized."""
        np.save(file := self._worker.temporary / "input.npy", values)
        files = self._ask("running the quantized network", "run", file=str(file))
        return {port.name: _taken(file) for port, file in zip(self.model.graph.output, files, strict=True)}

    def compile(self) -> str:
        """Gives what the compiler printed."""
        start = self._worker.log.stat().st_size
        self._step(
            f"compiling for the {self.prepared.conversion.target.chip.name}", "compile", chip=self._chip
        )
        return self._worker.log.read_bytes()[start:].decode(errors="replace")

    def simulate(self, stored: bytes) -> tuple[Path, bool]:
        """Runs the network on an input's bytes, compiled once more so that the simulator can read it.

        Gives the folder of the dumps, and whether model.nb itself writes the same ones.
        """
        (dumps := self.folder / DUMPS).mkdir()
        (source := dumps / "input0.bin").write_bytes(stored)
        self._step(
            "compiling for the simulator",
            "compile_for_simulator",
            chip=self._chip,
            file=SIMULATOR_NB,
            without=self.prepared.conversion.npu.not_simulated,
        )

        def fault(network: str, folder: Path, seconds: float) -> str | None:
            files = {"network": str(self.folder / network), "file": str(source), "folder": str(folder)}
            doing = f"running {network} on the simulator"
            return self._step(doing, "simulate", chip=self._chip, seconds=seconds, **files)

        start = time.monotonic()
        if cause := fault(SIMULATOR_NB, dumps, 0):
            raise CheckFailed(f"the simulator stopped {SIMULATOR_NB} with {cause}.")
        (trial := self._worker.temporary / "trial").mkdir()
        stopped = fault("model.nb", trial, 10 + 2 * (time.monotonic() - start))  # misread, it may never end
        return dumps, not stopped and _outputs(trial) == _outputs(dumps)

    def run_host_code(self) -> tuple[Path, str | None, list[str]]:
        """Runs the folder's C program with --check on the network that `simulate` compiled.

        Gives the folder of its dumps, why it did not end well if so, and what it printed.
        """
        (dumps := self._worker.temporary / "host").mkdir()
        fault, printed = self._step(
            "running board/c on the simulator",
            "run_host_code",
            chip=self._chip,
            board=str(self.prepared.folder / paths.BOARD),
            network=str(self.folder / SIMULATOR_NB),
            folder=str(dumps),
        )
        return dumps, fault, printed


def _outputs(dumps: Path) -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in dumps.glob("output*.dat")}


def _taken(file: str) -> np.ndarray:
    values = np.load(file)
    Path(file).unlink()
    return values


@contextmanager
def opened(
    prepared: PreparedFolder, python: worker.Interpreter, folder: Path, time_limit: float
) -> Iterator[Toolchain]:
    """Makes `folder`, and links the model and the pictures beside it: its parent must be scratch space."""
    conversion, listing = prepared.conversion, folder.parent / paths.DATASET
    folder.mkdir(parents=True)
    if not listing.exists():
        listing.parent.mkdir()
        for line in set(conversion.files):
            (listing.parent / line).symlink_to(prepared.file(line))
        listing.write_text("".join(f"{line}\n" for line in conversion.files), encoding="utf-8")
        (folder.parent / conversion.model).symlink_to(prepared.folder / conversion.model)
    with worker.started(python, folder, time_limit) as ask:
        yield Toolchain(prepared, folder, python, ask)
