"""Tests the claim that two models compute the same."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from pipeline.errors import CheckFailed, quoted
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output.manifest import Check
from pipeline.verify.claims import Same
from pipeline.verify.explain import explain
from pipeline.verify.measure import Meter


def check_same(
    old: onnx.ModelProto, new: onnx.ModelProto, claim: Same, samples: Sequence[Tensors]
) -> tuple[Check, ...]:
    """`samples` are the new model's inputs. Raises DoesNotRun if the old model does not run."""
    return check_pairs(old, new, claim, [(claim.feed(sample), sample) for sample in samples])


def check_pairs(
    old: onnx.ModelProto, new: onnx.ModelProto, claim: Same, pairs: Sequence[tuple[Tensors, Tensors]]
) -> tuple[Check, ...]:
    """Each pair holds the old model's inputs and the new model's."""
    meter, run_new = Meter(old), _runner(new, claim.tail)
    for old_inputs, new_inputs in pairs:
        got = run_new(new_inputs)
        if len(got) != len(old.graph.output):
            raise CheckFailed(f"there are {len(got)} outputs, and there should be {len(old.graph.output)}")
        meter.add(old_inputs, got)
    worst = meter.worst()
    if worst.difference <= claim.tolerance:
        empty = ", ".join(map(quoted, meter.always_empty))
        says = f"{claim.says}, but {empty} stayed empty on every sample" if empty else claim.says
        return (Check(says, True, worst.difference, claim.tolerance),)
    inputs = pairs[worst.sample]
    output, wrong = old.graph.output[worst.output].name, run_new(inputs[1])[worst.output]
    raise CheckFailed(
        f"{worst.describe(claim.tolerance)}. {explain(old, new, inputs, output, wrong, claim.tolerance)}"
    )


def _runner(model: onnx.ModelProto, tail: onnx.ModelProto | None) -> Callable[[Tensors], list[np.ndarray]]:
    with must_run():
        sessions = [Session(part) for part in (model, tail) if part is not None]

    def run(inputs: Tensors) -> list[np.ndarray]:
        with must_run():
            for session in sessions:
                inputs = session(inputs)
        return list(inputs.values())

    return run


@contextmanager
def must_run() -> Iterator[None]:
    """Around running a model that a stage made: if it does not run, the stage has failed."""
    try:
        yield
    except DoesNotRun as error:
        raise CheckFailed(f"the new model does not run: {error}") from None
