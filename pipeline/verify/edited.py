"""Says what the user's edits changed: nothing, the same values in another shape or order, or other values."""

from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.errors import Refused, quoted
from pipeline.graph.ports import shape_text
from pipeline.graph.runtime import DoesNotRun, Session, Tensors
from pipeline.output.manifest import Check
from pipeline.verify.claims import FLOAT32
from pipeline.verify.metrics import difference


def check_edited(
    old: onnx.ModelProto | None, new: onnx.ModelProto, samples: Sequence[Tensors]
) -> tuple[Check, ...]:
    """`old` is None where the original does not run."""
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
