"""Tests each kind of claim: `Same`, `Resized` and `Edited`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import onnx

from pipeline.errors import CheckFailed, Refused, quoted
from pipeline.graph.ports import shape_text, shapes, written
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output.manifest import Check
from pipeline.verify.claims import FLOAT32, Resized, Same
from pipeline.verify.explain import explain
from pipeline.verify.measure import Meter, difference
from pipeline.verify.ties import worst_apart_from_ties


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
    apart = worst_apart_from_ties(old, [part for part in (new, claim.tail) if part], pairs)
    if apart and apart.difference <= claim.tolerance:
        return (Check(f"{claim.says}, but for near ties", True, apart.difference, claim.tolerance),)
    inputs = pairs[worst.sample]
    output, wrong = old.graph.output[worst.output].name, run_new(inputs[1])[worst.output]
    raise CheckFailed(
        f"{worst.describe(claim.tolerance)}. {explain(old, new, inputs, output, wrong, claim.tolerance)}"
    )


def _runner(model: onnx.ModelProto, tail: onnx.ModelProto | None) -> Callable[[Tensors], list[np.ndarray]]:
    with _must_run():
        sessions = [Session(part) for part in (model, tail) if part is not None]

    def run(inputs: Tensors) -> list[np.ndarray]:
        with _must_run():
            for session in sessions:
                inputs = session(inputs)
        return list(inputs.values())

    return run


@contextmanager
def _must_run() -> Iterator[None]:
    """Around running a model that a stage made: if it does not run, the stage has failed."""
    try:
        yield
    except DoesNotRun as error:
        raise CheckFailed(f"the new model does not run: {error}") from None


def check_resized(
    old: onnx.ModelProto,
    new: onnx.ModelProto,
    claim: Resized,
    new_samples: Sequence[Tensors],
    old_samples: Callable[[], Sequence[Tensors]],
) -> tuple[Check, ...]:
    """The model runs, has the shapes that it declares, and can be changed back."""
    _check_shapes(new, new_samples)
    checks = (Check("runs with the declared shapes", True),)
    if claim.restore is None:
        return checks
    try:
        restored, copied = claim.restore()
    except Refused as refusal:
        raise CheckFailed(f"the new size cannot be changed back: {refusal}") from None
    says = "changing back restores the outputs"
    if copied:
        says += f" (the new size hides {copied} of the old values, which were copied and so not tested)"
    return checks + check_same(old, restored, Same(says=says), old_samples())


def _check_shapes(model: onnx.ModelProto, samples: Sequence[Tensors]) -> None:
    declared = shapes(model)
    names = [name for name in written(model.graph) if name in declared]
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    del probe.graph.value_info[:]
    probe.graph.node.extend(
        onnx.NodeProto(op_type="Shape", input=[name], output=[f"{name}\n shape"]) for name in names
    )
    with _must_run():
        session = Session(probe, (f"{name}\n shape" for name in names))
        results = [session(sample) for sample in samples]
    for values in results:
        for name in names:
            real, said = values[f"{name}\n shape"].tolist(), declared[name]
            if len(real) != len(said) or any(
                isinstance(d, int) and d != r for d, r in zip(said, real, strict=True)
            ):
                raise CheckFailed(
                    f"tensor {quoted(name)} is declared as {shape_text(said)} and comes out as {shape_text(real)}"
                )


def check_edited(
    old: onnx.ModelProto | None, new: onnx.ModelProto, samples: Sequence[Tensors]
) -> tuple[Check, ...]:
    """Says what the user's edits changed in the outputs. `old` is None where the original does not run."""
    try:
        session = Session(new)
        after = [session(sample) for sample in samples]
    except DoesNotRun as error:
        raise Refused(
            f"edit: the edited model does not run: {error}. Correct the edits; a new rank or shape usually "
            "needs the same change in each node that follows"
        ) from None
    if old is None:
        return (Check("runs, which the original does not; it is the baseline", True),)
    session = Session(old)
    before = [session(sample) for sample in samples]
    names = [output.name for output in new.graph.output]
    changes = {
        name: _change([values[name] for values in before], [values[name] for values in after])
        for name in names
    }
    if not any(changes.values()):
        return (Check("runs; the edits change nothing in the outputs", True),)
    return tuple(Check(f"{quoted(name)}: {change or 'unchanged'}", True) for name, change in changes.items())


def _change(before: list[np.ndarray], after: list[np.ndarray]) -> str | None:
    old, new = np.concatenate(before, axis=None), np.concatenate(after, axis=None)
    reshaped = before[0].shape != after[0].shape
    shape = f" ({shape_text(before[0].shape)} -> {shape_text(after[0].shape)})" if reshaped else ""
    if difference(old, new) <= FLOAT32:
        return f"same values in another shape{shape}" if reshaped else None
    if difference(np.sort(old), np.sort(new)) <= FLOAT32:
        return f"same values in another order{shape}"
    return f"other values{shape}"
