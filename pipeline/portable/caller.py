"""Holds `CallerModel`, for a program that runs the network in a runtime of its own, such as VIPLite or ADLA's."""

import os
import warnings
from types import ModuleType
from typing import Any, Callable, List, Optional, Sequence, Tuple

import numpy as np

from . import answer, boxes, check, tensors
from .inference import Model, model_facts
from .stored import Stored

Run = Callable[[np.ndarray], Sequence[Any]]


class CallerModel(Model):
    """A `Model` whose network `run` runs. `file` is the .nb, .adla or .tflite that the runtime loaded.

    `run` is given the input as the file takes it, in the type, scale and zero point of `input_encoding`. It returns the
    outputs, each as floats or as a `Stored`, and each flat or in the runtime's shape. The known input is run at once,
    and wrong outputs raise `ValueError`; `skip_check` leaves that out.
    """

    def __init__(
        self,
        file: Any,
        run: Run,
        input_encoding: Tuple[str, float, int],
        *,
        score: Optional[float] = None,
        iou: Optional[float] = None,
        max_results: int = boxes.MOST_DETECTIONS,
        skip_check: bool = False,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self.facts, self._warn = model_facts(), warn
        self._decoding = answer.decoding_of(self.facts, score, iou, max_results)
        self._npu = _Runtime(self.facts, os.fspath(file), run, input_encoding)
        if not skip_check:
            self._check()

    def _check(self) -> None:
        input0 = check.find_input0()
        outputs = self.infer(self.quantize(tensors.read_input(self.facts, input0)))
        lines, differing = check.compare(self.facts, input0, outputs, is_tflite=True)
        if differing:
            advice = (
                f"on the known input, {differing} of {len(lines)} outputs differ from prep's simulation. Check the "
                "input's encoding, and each output's scale and zero point. Outputs of one shape must come in the "
                "model's order. `prep board compare` names the mistake in dumps of them."
            )
            raise ValueError("\n".join([*lines, advice]))
        if self.facts.CHECK_IS_BLIND:
            self._warn(f"the check cannot tell whether the runtime is right: {check.BLIND}")


class _Runtime:
    """Has the members of a back end. A .nb has the ONNX model's order of axes, and any other file model.tflite's."""

    def __init__(
        self, model: ModuleType, path: str, run: Run, input_encoding: Tuple[str, float, int]
    ) -> None:
        with open(path, "rb") as file:
            start = file.read(8)
        is_nb = start.startswith(b"VPMN")
        if not is_nb and start[4:] not in (b"TFL3", b"ADLA"):
            raise ValueError(
                f"{path} is not a .nb, .tflite or .adla file; give the one that your runtime loads"
            )
        self._model, self._run, self.input = model, run, input_encoding
        self._axes = [sorted(axes) if is_nb else axes for axes in model.TFLITE_AXES]

    def run(self, stored: np.ndarray) -> List[Stored]:
        given = [
            _as_stored(output) for output in self._run(np.ascontiguousarray(stored.transpose(self._axes[0])))
        ]
        if len(given) != len(self._model.OUTPUTS):
            raise ValueError(
                f"the model has {len(self._model.OUTPUTS)} outputs, and `run` returned {len(given)}"
            )
        outputs = []
        for (name, shape), axes in zip(self._model.OUTPUTS, self._axes[1:]):
            listed = tuple(shape[axis] for axis in axes)
            place = next((at for at, one in enumerate(given) if _fits(one.levels.shape, listed)), None)
            if place is None:
                raise ValueError(
                    f'`run` returned nothing of the shape {listed} for "{name}", nor as many values flat'
                )
            output = given.pop(place)
            # It is a copy, since the runtime may write the next frame into the same memory.
            levels = np.array(output.levels.reshape(listed).transpose(np.argsort(axes)), order="C")
            outputs.append(output._replace(levels=levels))
        return outputs


def _as_stored(output: Any) -> Stored:
    if isinstance(output, Stored) and isinstance(output.levels, np.ndarray):
        return output
    if isinstance(output, np.ndarray) and (output.dtype.kind == "f" or output.itemsize > 2):
        return Stored(output)
    raise ValueError(
        "`run` must return each quantized output with its encoding, as in "
        "Stored(np.frombuffer(raw, np.uint8), scale, zero_point)"
    )


def _fits(has: tuple, wanted: tuple) -> bool:
    if len(has) == 1:
        return bool(has[0] == np.prod(wanted))
    return [size for size in has if size > 1] == [size for size in wanted if size > 1]
