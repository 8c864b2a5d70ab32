"""The tensor lines that VeriSilicon's ovxlib prints with `VSI_NN_LOG_LEVEL=4`."""

import re
from collections.abc import Mapping, Sequence
from typing import get_args

from pipeline.board.readers.listing import TYPE_NAMES, Direction, ListedTensor, Unreadable, fixed_point_scale

MARK = re.compile(r"\bid\[ *(\d{1,9})\] *vtl\[")

_TENSOR = re.compile(
    r"(?P<virtual>\d)\] *const\[(?P<constant>\d)\] *shape\[ *(?P<sizes>\d{1,10}(?:, *\d{1,10})*) *\]"
    r"(?: *is_scalar\[\d\])? *fmt\[(?P<type>[^]]*)\] *qnt\[(?P<numbers>[^]]*)\]"
)
_TAG = re.compile(r"\b(in|out)\(\d{1,4}\)")
_NODE = re.compile(r"node\[\d+\] *\[in:([\d, ]*)\], *\[out:([\d, ]*)\]")
_OP = re.compile(r"\bop\[(\w+)\]")
_AFFINE = re.compile(r"zp= *(-?\d{1,9}), *scale=(\d{1,20}\.\d+)")
_FIXED_POINT = re.compile(r"fl= *(-?\d{1,9})")


def tensors(lines: Sequence[str], counts: Mapping[Direction, int]) -> list[ListedTensor]:
    """Those that are neither virtual nor constant: an output if a node writes it, else an input.

    Their ids rise in the graph's order, which is the one that a program sees. The k of `out(k)` is the
    packed node's own order, and may be any other. Fewer ids than the log's `counts` give no places.
    """
    found: dict[int, re.Match[str]] = {}
    used: dict[str, set[int]] = {"in": set(), "out": set()}
    packed: set[int] = set()  # places are known where one node, the packed network, has them all
    op = ""
    for number, line in enumerate(lines, 1):
        if setup := _OP.search(line):
            op = setup[1]
        if node := _NODE.search(line):
            for side, ids in zip(used, node.groups(), strict=True):
                used[side].update(map(int, re.findall(r"\d{1,9}", ids)))
        if not (mark := MARK.search(line)):
            continue
        key, tensor = int(mark[1]), _TENSOR.match(line, mark.end())
        if not tensor:
            if "const[0]" in line and line.startswith("0", mark.end()):
                raise Unreadable(f"line {number} is cut off or damaged; capture the log again")
            continue
        if tensor["virtual"] != "0" or tensor["constant"] != "0":
            continue
        if found.setdefault(key, tensor)["sizes"] != tensor["sizes"]:
            raise Unreadable(f"line {number} gives tensor {key} a second shape; keep the lines of one run")
        if tag := _TAG.search(line):
            used[tag[1]].add(key)
            if op == "NBG":
                packed.add(key)

    def direction(key: int) -> Direction | None:
        return "output" if key in used["out"] else "input" if key in used["in"] else None

    places: dict[int, int] = {}
    for wanted in get_args(Direction):
        keys = sorted(key for key in packed if direction(key) == wanted)
        if len(keys) >= counts.get(wanted, 0):
            places |= {key: place for place, key in enumerate(keys)}
    return [_tensor(direction(key), places.get(key), key, found[key]) for key in sorted(found)]


def _tensor(direction: Direction | None, index: int | None, key: int, line: re.Match[str]) -> ListedTensor:
    scale = zero_point = None
    if affine := _AFFINE.search(line["numbers"]):
        scale, zero_point = float(affine[2]), int(affine[1])
    elif fixed := _FIXED_POINT.search(line["numbers"]):
        scale, zero_point = fixed_point_scale(int(fixed[1])), 0
    shape = tuple(map(int, reversed(line["sizes"].split(","))))
    return ListedTensor(
        direction, index, f"id {key}", shape, TYPE_NAMES.get(line["type"].strip()), scale, zero_point
    )
