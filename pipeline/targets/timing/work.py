"""One operation of the NPU: its kind, and the amounts that its time depends on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

from pipeline.graph.windows import Sweep

_WIDEST_DEPTHWISE = 1024  # from so many channels on, the compiler gives the layer to the shader
LARGEST_OFFSET = 7  # of the padding above and to the left; the cores need a padded copy for more


@dataclass(frozen=True)
class Timing:
    """The facts from which one NPU's time is estimated."""

    chip: str  # whose compiler counted the cycles that the rates were fitted to
    sram: int  # bytes, for the tensors between layers
    rates: str  # the JSON file in this folder that `python -m scripts.npu_time.fit` wrote
    # The file that turns cycles into a board's time. It is None where no published measurement anchors a time.
    board_factors: str | None = None
    megahertz: int | None = None  # the clock in which those factors count; without one, they give nanoseconds
    peak_products: int = 0  # multiply-adds a cycle, by the maker's figure, where the factors count those
    idle_rules: tuple[str, ...] = ()  # the speed rules that gain nothing by this chip's compiler
    # The newer cores do more than a Relu as they write a Conv's result, and need no reshuffle for a stride.
    fused: tuple[str, ...] = ()  # the operators that are free behind a Conv
    reshuffles: bool = True

    def cost(self, board_cycles: float) -> float:
        """Turns what `on_board` gives into milliseconds, or into millions of cycles for a chip without times."""
        return board_cycles / (1000 * self.megahertz if self.megahertz else 1e6)


class Kind(Enum):
    """Each has its engine on an A311D, and the words that the compiler has for such a layer."""

    POINTWISE = "NN", "Convolution|FullyConnected"
    CONV = "NN", "Convolution"
    DEPTHWISE = "NN", "Convolution|Depthwise"
    SUM = "NN", "Convolution|Add"
    ACTIVATION = "TP", "Activation|LUT|Relu"
    COPY = "TP", "Copy|Concat|Pad|DeConvolution"
    SLICE = "TP", "Slice"
    BLOCKS = "TP", "Reorg"
    TRANSPOSE = "TP", "Transpose"
    POOL = "TP", "Max|Pool"
    RESHUFFLE = "SH", "Convolution"
    RESIZE = "SH", "Scale|resize"
    REDUCTION = "SH", "Reduce|Depthwise|Pool"
    PRODUCT = "SH", "gemm"
    SHADER = "SH", "Tensor|PRelu|Softmax|Norm|Depthwise|evis"

    @property
    def engine(self) -> str:
        return self.value[0]

    @property
    def compiled_as(self) -> str:
        return self.value[1]


@dataclass(frozen=True)
class Work:
    kind: Kind
    read: int  # values
    written: int
    products: int = 0  # as a dense Conv, which is all that the cores know
    weights: int = 0
    places: int = 0  # at which each weight is used
    spilled: tuple[float, float] = (0, 0)  # the chance that its input, and its result, lie in main memory
    strided: int = 0  # the values that a Slice takes in steps, or that a strided Conv computes only to drop


def conv_work(channels: int, shape: Sequence[int], axes: Sequence[Sweep], timing: Timing) -> list[Work]:
    """Returns the operations of a Conv on so many channels, with weights of this shape.

    The cores know no dilation, stride or group. A dilated kernel is filled with zeros, and so is a depthwise
    one, up to all channels. For a stride, the shader first moves each block of places into the channels; or
    the cores compute every place and drop most.
    """
    groups, outputs = channels // shape[1], shape[0]
    places, span = math.prod(axis.count for axis in axes), math.prod(axis.span for axis in axes)
    read, before = channels * math.prod(axis.length for axis in axes), []
    kind = Kind.DEPTHWISE if groups == channels > 1 else Kind.POINTWISE if span == 1 else Kind.CONV
    written = outputs * places
    if any(axis.before > LARGEST_OFFSET for axis in axes):
        before.append(Work(Kind.COPY, read, read))
    if kind is Kind.DEPTHWISE and channels >= _WIDEST_DEPTHWISE:
        return [Work(Kind.SHADER, read, written)]
    if (block := math.prod(axis.stride for axis in axes)) > 1:
        is_even_depthwise = kind is Kind.DEPTHWISE and not any(axis.length % 2 for axis in axes)
        if span == 1 or is_even_depthwise or not timing.reshuffles:
            places *= block
        else:
            spans = [-(-axis.span // axis.stride) for axis in axes]
            moved = channels * block * math.prod(a.count + s - 1 for a, s in zip(axes, spans, strict=True))
            before.append(Work(Kind.RESHUFFLE, read, moved))
            read, span = moved, block * math.prod(spans)
    work = Work(
        kind,
        read,
        written,
        places * outputs * channels * span,
        math.prod(shape),
        places,
        strided=places * outputs - written,
    )
    if kind is Kind.DEPTHWISE or groups == 1:
        return [*before, work]
    shares = {name: getattr(work, name) // groups for name in ("read", "written", "weights")}
    return [*before, *[replace(work, products=work.products // groups**2, **shares)] * groups]
