"""Checks a rewrite that must leave the float outputs as they are."""

from collections.abc import Sequence

import numpy as np
import onnx

from pipeline.errors import CheckFailed
from pipeline.quantize.parallel import spaced
from pipeline.verify.checks import check_same
from pipeline.verify.claims import Same


def check_rewrite(
    old: onnx.ModelProto,
    new: onnx.ModelProto,
    pictures: Sequence[np.ndarray],
    done: str,
    way_out: str,
    *,
    by: str,
) -> str:
    """Compares the models on two of the pictures. Gives a note of what was `done`, and how exactly."""
    samples = [{new.graph.input[0].name: pictures[at]} for at in spaced(len(pictures), 2)]
    try:
        check, *_ = check_same(old, new, Same(), samples)
    except CheckFailed as error:
        raise CheckFailed(f"{by} {done}, and then {error} {way_out}") from None
    return f"{done}; the float outputs differ by {check.difference:.1g}"
