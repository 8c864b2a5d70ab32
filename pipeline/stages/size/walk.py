"""What is known while the graph is walked, and the two ways in which a walk stops."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from fractions import Fraction
from typing import Any

import numpy as np
import onnx_ir as ir

from pipeline.errors import quoted
from pipeline.graph.nodes import attribute, input_of, label
from pipeline.stages.size.axes import Axis, FollowedShape, Part, follows

Slot = int | str  # one of a node's inputs, or an attribute
Readings = Mapping[str, bool]  # by node name: True to rebuild what it holds, False to keep it

OUTPUT = "Output"  # the operator of a node that stands for the graph's output of its name


class Stop(Exception):
    """`ratio` is between the cells that the node was made for and those it got, where that is known."""

    def __init__(self, node: ir.Node, finding: str, ratio: Fraction | None = None) -> None:
        super().__init__(f"{label(node)} {finding}")
        self.ratio = ratio
        self.guesses: list[str] = []  # the doubts on the way here, which may be the cause


class SizeDoesNotFit(Stop):
    """The network cannot take this size, though it may take others."""


class Unexplained(Stop):
    """No rule says what the node should be at another size."""


@dataclass(frozen=True)
class FollowedTensor:
    shape: FollowedShape | None  # None where it depends on the picture's content, as after NonMaxSuppression
    # Its values at both sizes, if constants and shapes alone make it; `computed` if a moving shape is among them.
    old: np.ndarray | None = None
    new: np.ndarray | None = None
    computed: bool = False
    indexes: Axis = ()  # the moving axis whose positions it holds
    sums: Axis = ()  # the moving axes that it was summed over, since the last layer

    @property
    def baked(self) -> bool:
        """Whether its values were written down at the old size, and no moving shape went into them."""
        return self.old is not None and not self.computed


class Held(StrEnum):
    """The kinds of site that a later step treats in a way of their own."""

    CONSTANT = "constant"
    PADS = "pads"
    SCALES = "scales"


class FreeForm(Enum):
    """The forms of a node that hold at any length, with no length computed in the graph."""

    AS_IT_IS = auto()
    SAME_UPPER = auto()
    GLOBAL_POOL = auto()


@dataclass(frozen=True)
class SizeSite:
    """A constant or attribute that meets a moving axis."""

    node: ir.Node
    slot: Slot
    what: Held | str  # what it holds, and by which rule it follows the size, in the words of the report
    rule: str
    before: Any
    after: Any
    follows: frozenset[str]
    # What takes its place if one of those axes is freed: lengths that the graph is to compute, a constant
    # to spread out, or a form that needs neither. None: nothing can.
    freed: "Freed" = None

    @property
    def changed(self) -> bool:
        return not np.array_equal(self.before, self.after)


@dataclass(frozen=True)
class SpanningConstant:
    """A constant that lies along moving axes. All are rebuilt together, once the walk is over."""

    node: ir.Node
    slot: int
    values: np.ndarray
    shape: FollowedShape
    broadcast: bool  # whether the node would stretch an axis of length 1


Freed = Sequence[int | Axis] | SpanningConstant | FreeForm | None


@dataclass
class SizeWalk:
    sides: dict[str, Part]  # the input's batch, height and width, by role
    tensors: dict[ir.Value, FollowedTensor] = field(default_factory=dict)
    # The maps seen so far, by role and old length.
    maps: dict[tuple[str, int], list[Part]] = field(default_factory=lambda: defaultdict(list))
    sites: list[SizeSite] = field(default_factory=list)
    spans: list[SpanningConstant] = field(default_factory=list)
    scalars: list[tuple[ir.Node, int]] = field(default_factory=list)  # small constants in arithmetic
    # The strided layers and Pad nodes whose pads only SAME padding explains, only a fixed padding, or either.
    padded_same: list[ir.Node] = field(default_factory=list)
    padded_fixed: list[ir.Node] = field(default_factory=list)
    padded_either: list[ir.Node] = field(default_factory=list)
    assume_same: bool = False
    traced: bool = True  # False for a model with free axes, whose constants were not noted down at one size
    named: Readings = field(default_factory=dict)  # those that the config settles
    readings: dict[str, bool] = field(default_factory=dict)  # those taken, named or not
    doubted: set[ir.Node] = field(default_factory=set)
    doubts: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)  # what a lenient walk found unexplained

    def tensor(self, node: ir.Node, index: int) -> FollowedTensor | None:
        return self.tensors.get(value) if (value := input_of(node, index)) else None

    def inputs(self, node: ir.Node) -> list[FollowedTensor]:
        return [self.tensors[value] for value in node.inputs if value is not None]

    def shape(self, node: ir.Node, index: int = 0) -> FollowedShape:
        tensor = self.tensor(node, index)
        if tensor is None or tensor.shape is None:
            raise Unexplained(node, "reads a tensor whose shape depends on the picture's content")
        return tensor.shape

    def argument(self, node: ir.Node, index: int, name: str = "") -> tuple[Slot, list, list]:
        """Where a list of numbers lies, and its values at both sizes. Early opsets hold it in attribute `name`."""
        if name in node.attributes:
            values = np.ravel(attribute(node, name)).tolist()
            return name, values, list(values)
        tensor = self.tensor(node, index)
        if tensor is None:
            return index, [], []
        if tensor.old is None or tensor.new is None:
            raise Unexplained(node, f"takes its {name or 'lengths'} from the picture's content")
        return index, tensor.old.ravel().tolist(), tensor.new.ravel().tolist()

    def axes(self, node: ir.Node, index: int, rank: int) -> list[int]:
        return [axis % rank for axis in self.argument(node, index, "axes")[1]]

    def note(
        self,
        node: ir.Node,
        slot: Slot,
        what: str,
        rule: str,
        values: tuple[Any, Any],
        axes: Sequence[Axis],
        freed: Freed = None,
    ) -> None:
        held = self.tensor(node, slot) if isinstance(slot, int) else None
        if held and held.old is not None:
            values = np.asarray(values[0], held.old.dtype), np.asarray(values[1], held.old.dtype)
        self.sites.append(SizeSite(node, slot, what, rule, *values, follows(*axes), freed))

    def keep(self, node: ir.Node, slot: Slot, what: str, rule: str, value: Any, axes: Sequence[Axis]) -> None:
        """Notes a value that is right at every size."""
        self.note(node, slot, what, rule, (value, value), axes, FreeForm.AS_IT_IS)

    def rebuilds(self, node: ir.Node, rebuilt: str, kept: str, *, guess: bool, sure: bool = False) -> bool:
        """Chooses between a node's two readings: as the config says, or else by `guess`, with a doubt.

        `sure`: the graph settles the matter, or both readings come to the same at this size.
        """
        name = node.name or ""
        self.readings[name] = choice = self.named.get(name, guess)
        if not (sure or name in self.named or node in self.doubted):
            taken, other, key = (rebuilt, kept, "keep") if choice else (kept, rebuilt, "rebuild")
            self.doubted.add(node)
            self.doubts.append(
                f"{label(node)}: taken for {taken}; it may be {other}. For that, add {quoted(name)} to input.{key}"
            )
        return choice

    def told(self, node: ir.Node) -> bool | None:
        """The reading that the config gives a node, for one that has no second reading otherwise."""
        if (choice := self.named.get(node.name or "")) is not None:
            self.readings[node.name or ""] = choice
        return choice

    def maps_of(self, role: str, length: int) -> list[Part]:
        """The maps that had that length at the old size, latest first."""
        return self.maps.get((role, length), [])[::-1]
