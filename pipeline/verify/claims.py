"""What a stage says about how its model relates to the one it was given."""

from collections.abc import Callable
from dataclasses import dataclass, field

import onnx

from pipeline.graph.runtime import Tensors
from pipeline.output.manifest import Change, Check

# The largest difference that passes, as a share of the largest magnitude in an output or in one of the
# channel groups that a Concat joined into it. Reordered float32 sums reach 1e-4 in a deep network.
FLOAT32 = 1e-3
# float16 keeps three decimal digits, and a deep network loses one or two of them.
FLOAT16 = 5e-2


@dataclass(frozen=True)
class Same:
    """`new(x)`, passed through `tail` if there is one, equals `old(feed(x))`, output by output in order.

    `feed` is NumPy or OpenCV code that shares nothing with the graph edit.
    """

    feed: Callable[[Tensors], Tensors] = dict
    tail: onnx.ModelProto | None = None
    tolerance: float = FLOAT32
    says: str = "same outputs"
    takes_more: bool = (
        False  # `new` also takes inputs that `old` cannot, so later models are compared with it
    )


@dataclass(frozen=True)
class Resized:
    """A new size is another function. It runs, has the shapes it declares, and `restore` undoes it.

    `restore` changes the new model back by the same rules; None where the old size was free. It also gives
    the number of values that it had to copy from the old model, and that the round trip so leaves untested.
    """

    changes: tuple[Change, ...]
    restore: Callable[[], tuple[onnx.ModelProto, int]] | None


@dataclass(frozen=True)
class Edited:
    """The user's own edits. The result must run; the check says what they changed."""


Claim = Same | Resized | Edited


@dataclass(frozen=True)
class Outcome:
    """A stage's result. A stage with nothing to do hands back the very model it was given."""

    model: onnx.ModelProto
    claim: Claim = field(default_factory=Same)
    notes: tuple[str, ...] = ()  # what it did; the first is the summary in the table of stages
    warnings: tuple[str, ...] = ()  # advice
    doubts: tuple[str, ...] = ()  # guesses that could make the results wrong
    checks: tuple[Check, ...] = ()  # of a stage that only looks at the model, and so tests its own claim
