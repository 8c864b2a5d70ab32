"""A task made of a user's own function, for a model that no other task fits. Only a config can name one."""

import runpy
import sys
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout, suppress
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from traceback import extract_tb
from typing import Any

import numpy as np
import onnx

from pipeline.errors import Refused, nearest, quoted
from pipeline.graph.runtime import Tensors
from pipeline.portable.fit import Size
from pipeline.tasks import TASKS
from pipeline.tasks.decoder import Decoder
from pipeline.tasks.task import Task

_KEY = "outputs.scorer"


@dataclass(frozen=True, eq=False)
class _AllOutputs(Decoder):
    """Its result is the outputs themselves, by name and in their own types."""

    def __call__(self, outputs: Tensors) -> Tensors:
        return self.through_tail(outputs)

    def unread(self, results: Tensors) -> list[str]:
        return []


def scorer_decoder(task: Task, network: Size, tail: onnx.ModelProto | None) -> Decoder:
    """For a task that `load_scorer` gave."""
    return _AllOutputs(task, None, network, tail)


def load_scorer(file: Path, name: str) -> Task:
    """The function takes the float and the quantized outputs of one picture, and gives a score from 0 to 1."""
    if not file.is_file():
        raise Refused(f"no file {quoted(file)}; check the path", key=_KEY)
    code = _UsersCode(file.absolute(), Path.cwd())
    with code.running():
        functions = {key: value for key, value in runpy.run_path(str(code.file)).items() if callable(value)}
    if name not in functions:
        raise Refused(f"{quoted(file)} has no function {quoted(name)}; {nearest(name, functions)}", key=_KEY)

    def score(*pair: Tensors) -> float:
        with code.running():  # on copies, which it may change
            value: Any = functions[name](*({key: x.copy() for key, x in one.items()} for one in pair))
        if not (isinstance(value, Real | np.bool_) and 0 <= float(value) <= 1 + 1e-5):
            raise Refused(f"{name} gave {value!r:.60}; make it give one number from 0 to 1", key=_KEY)
        return min(float(value), 1.0)

    def agreement(reference: Sequence[Tensors], got: Sequence[Tensors]) -> float:
        return float(np.mean([score(*pair) for pair in zip(reference, got, strict=True)]))

    # It is never stored, shown or written for the board, so only the fields for scoring and tuning are read.
    return replace(
        TASKS["image"],
        name=name,
        metric=f"score by {name}",
        agreement=agreement,
        too_little=lambda _: None,
        is_empty=lambda _: False,
        probes=lambda *_: {},
    )


@dataclass
class _UsersCode:
    file: Path  # absolute
    working_folder: Path  # the code may change it, and finds it as it left it

    @contextmanager
    def running(self) -> Iterator[None]:
        """The code may import the files beside it, and prep's own working folder is restored after it.

        What it prints stays out of the JSON, and what it raises is a refusal.
        """
        file = self.file
        sys.path.insert(0, str(file.parent))
        try:
            with redirect_stdout(sys.stderr), chdir(self.working_folder):
                yield
                with suppress(FileNotFoundError):  # it went into a temporary folder, which is gone
                    self.working_folder = Path.cwd()
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in extract_tb(error.__traceback__) if frame.filename == str(file)]
            where = f"{quoted(file)}{f', line {lines[-1]}' if lines else ''}"
            way_out = (
                "mend it; the function is given two dicts of arrays, the float outputs and the quantized ones"
            )
            raise Refused(f"{where}: {type(error).__name__}: {error}; {way_out}", key=_KEY) from None
        finally:
            sys.path.remove(str(file.parent))
