"""The one record that every reader gives."""

import math
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from pipeline.errors import Refused
from pipeline.targets.chips import Quantization
from pipeline.targets.encoding import Encoding

FixedShape = tuple[int, ...]
Direction = Literal["input", "output"]
FileKind = Literal["log", "nb", "nbg_meta", "acuity_json", "quantize", "inputmeta"]

# The type codes of nnsdk and of .nb files, and the type names of ovxlib and Acuity.
TYPE_CODES = dict(enumerate(("float32", "float16", "uint8", "int8", "uint16", "int16")))
TYPE_NAMES = {
    f"{letter}{bits}": f"{word}{bits}"
    for letter, word in (("u", "uint"), ("i", "int"), ("f", "float"))
    for bits in (8, 16, 32, 64)
}


class Unreadable(Exception):
    """What is wrong with a file, and the way out. `parse` puts the file's name in front."""


@dataclass(frozen=True)
class ListedTensor:
    direction: Direction | None  # None where the file does not say, and for an inner tensor
    index: int | None  # its place among the inputs or the outputs, where the file says
    name: str
    shape: tuple[int, ...] | None  # in the model's order, with any padding that the file has
    sizes_of_dim: tuple[int, ...] | None = field(init=False)  # in the board's order
    dtype: str | None = None
    scale: float | None = None
    zero_point: int | None = None
    either_order: bool = False  # a print line of the user's own, which may have turned the axes round
    unfinished: bool = False  # the line stops straight after these sizes, so more may have followed
    layer: str | None = None  # from a .nb's trailer: the toolkit's name for it, which holds the ONNX name

    def __post_init__(self) -> None:
        object.__setattr__(self, "sizes_of_dim", self.shape and self.shape[::-1])

    @property
    def encoding(self) -> Encoding | None:
        if self.dtype not in get_args(Quantization) or not self.scale:
            return None
        return Encoding(cast(Quantization, self.dtype), self.scale, self.zero_point or 0)


@dataclass(frozen=True)
class ImportedLayer:
    """A layer of Acuity's JSON, which is NHWC inside."""

    lid: str
    name: str
    op: str
    shape: tuple[int, ...] | None  # of its first output; None from an operator that prep cannot follow onward


@dataclass(frozen=True)
class Listing:
    kind: FileKind
    tensors: tuple[ListedTensor, ...]
    chip: int | None = None
    version: str | None = None  # of the file's format
    counts: dict[Direction, int] = field(default_factory=dict)  # how many tensors the file says there are
    layers: tuple[ImportedLayer, ...] = ()  # each after those that it reads

    @property
    def inputs(self) -> tuple[ListedTensor, ...]:
        return tuple(tensor for tensor in self.tensors if tensor.direction == "input")

    @property
    def outputs(self) -> tuple[ListedTensor, ...]:
        return tuple(tensor for tensor in self.tensors if tensor.direction == "output")


class UnknownFormat(Refused):
    """A .nb of an unknown format still names its chip, since every format starts alike. `listing` has no tensors."""

    def __init__(self, why: str, listing: Listing) -> None:
        super().__init__(why)
        self.listing = listing


def counts_of(tensors: tuple[ListedTensor, ...]) -> dict[Direction, int]:
    """For a file that lists every input and output."""
    return {side: sum(tensor.direction == side for tensor in tensors) for side in get_args(Direction)}


def fixed_point_scale(fl: int) -> float:
    if abs(fl) > 127:
        raise Unreadable(f"a fraction length of {fl} is impossible, so it is damaged; copy it again")
    return math.ldexp(1, -fl)
