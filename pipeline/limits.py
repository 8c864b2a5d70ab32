"""The largest inputs that prep takes. Past one it refuses before allocating anything for it."""

import math
from collections.abc import Iterable

from pipeline.errors import Refused
from pipeline.portable.libraries import MOST_PIXELS

MODEL_BYTES = 2_000_000_000  # protobuf holds 2 GiB, and each stage's result is one file
INPUT_SIDE = 8192
INPUT_VALUES = 250_000_000
PICTURE_PIXELS = MOST_PIXELS
PICTURES_LISTED = 1_000_000
PICTURES_USED = 10_000
TEXT_BYTES = 256_000_000  # a config, list, board log, JSON file or dump


def require_within(what: str, amount: int, limit: int, unit: str, way_out: str) -> None:
    if amount > limit:
        raise Refused(f"{what}: {amount} {unit} is over the limit of {limit}; {way_out}")


def require_small_input(what: str, shape: Iterable[object]) -> None:
    values = math.prod(dim for dim in shape if isinstance(dim, int))
    require_within(what, values, INPUT_VALUES, "values", "use a smaller size or batch")
