"""A board's log: print lines of the user's own and ovxlib's, amid whatever else the console showed.

nnsdk prints no tensors itself, so the wording varies. A line that has `sizes_of_dim` always counts, and takes
its tensor from the last heading if it names none. Other words (`shape`, `dims`, `n c h w`) count only on a
line that names an input or output by its number.
"""

import re
from dataclasses import dataclass, field

from pipeline.board.readers import ovxlib
from pipeline.board.readers.listing import (
    TYPE_CODES,
    Direction,
    ListedTensor,
    Listing,
    Unreadable,
    fixed_point_scale,
)

_LONGEST_LINE = 2000  # longer ones are data, not a tensor's description
_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]*[ -/]*[@-~]|\([A-Z])|\x00")

_SIDE = r"(?<![a-z])(in|out)(?:put)?s?"
_NAMED = re.compile(
    _SIDE + r"(?:[ _]?tensors?|ptr)?(?:(?:[ _.]|->)?info)?[ _]?[\[(#]? ?(\d{1,4})(?![\dx]|[,.]\d)"
)
_HEADING = re.compile(r"(?<![a-z])(in|out)(?:puts?|ptr)(?![a-z])")
_COUNT = re.compile(
    _SIDE + r"(?:[ _]tensors?|ptr)?(?:[ _.]|->)(?:num|number|count)(?: is)?[ :=]+(\d{1,4})(?![\d,.x])"
)
_NUMBERS = r"[ \t:=\[({]*(\d{1,10}(?:(?: *[,x*] *\d{1,10}){1,7}|(?:[ \t]+\d{1,10}){0,7}))(?!\.?\d)"
_SIZES_OF_DIM = re.compile(r"sizes?[ _]of[ _]dims?(?:\[(?:4|)\](?= ?[:=]))?(?: is)?" + _NUMBERS)
# prep's host code gives the wanted sizes first, and those are not what the board said.
_COMPLAINT = re.compile(r"^.* should have sizes_of_dim:[\d,]+ and the \.nb has ")
_WISH = re.compile(r"\b(?:should|expect|want).*sizes_of_dim")
_ONE_SIZE = re.compile(r"sizes_of_dim\[([0-3])\] ?[:=] ?(\d{1,10})\b(?! ?, ?\d)")
_SHAPE = re.compile(r"(?<![a-z_])(?:shape|dims?|sizes?|dimensions)(?: is)?" + _NUMBERS)
_AXIS = re.compile(r"\b([nchw]) ?[:=] ?(\d{1,10})\b")
_FIELD = re.compile(
    r"\b(dim_count|data_format|(?:tf_)?scale|zp|(?:tf_)?zero_?point|fl|dfp|fixed_point_pos|quantization_format)"
    r" ?[:=] ?(-?\d{1,20}(?:\.\d+)?(?:e-?\d{1,2})?)"
)
_ALIASES = {"zeropoint": "zp", "zero_point": "zp", "fixed_point_pos": "fl", "dfp": "fl"}

# The start of the serial number in /proc/cpuinfo, and the chip id that it stands for.
_SERIALS = {"290a": 0x7D, "290b": 0x88, "2b0a": 0x99, "2b0b": 0x99, "2f0a": 0x99, "2f0b": 0xB9}
_SERIALS |= {"300a": 0xA1, "300b": 0xA1, "330a": 0xBE, "330b": 0xBE, "380a": 0xE8, "380b": 0xE8}
_SERIAL = re.compile(r"\bserial[ \t]*: ?([0-9a-f]{4})[0-9a-f]{12}")
_PID = re.compile(r"_pid0x([0-9a-f]{2,8})\b")
_CID = re.compile(r"\bcid ?= ?0x([0-9a-f]{2,8})\b")  # what VIPLite reads from the chip

LogKey = tuple[Direction | None, int | None]  # input or output, and its number, as far as the log says


@dataclass
class _Said:
    """What the lines so far say of one tensor."""

    sizes: tuple[int, ...] = ()
    either_order: bool = False
    line: int = 0
    unfinished: bool = False
    by_axis: dict[int, int] = field(default_factory=dict)
    numbers: dict[str, float] = field(default_factory=dict)


def parse(text: str) -> Listing:
    lines = [
        line if len(line) <= _LONGEST_LINE else "" for line in re.split(r"\r*\n|\r", _COLOUR.sub("", text))
    ]
    lower = [line.lower().replace("ouput", "output") for line in lines]  # as Allwinner's vpm_run spells it
    counts = {_side(said[1]): int(said[2]) for line in lower if (said := _COUNT.search(line))}
    printed = _printed(lower)
    sides = {tensor.direction for tensor in printed}
    tensors = printed + [
        tensor
        for tensor in ovxlib.tensors(lines, counts)
        if not printed or (tensor.direction and not sides & {tensor.direction, None})
    ]
    if not tensors:
        raise Unreadable(
            'no line lists a tensor; give a UTF-8 log with lines such as "input[0] sizes_of_dim:640,384,3,1" '
            "or ovxlib's (VSI_NN_LOG_LEVEL=4), a .nb, nbg_meta.json or Acuity's JSON"
        )
    tensors.sort(key=lambda tensor: (tensor.direction != "input", tensor.index or 0))
    return Listing("log", tuple(tensors), _chip(lower), counts=counts)


def _side(word: str) -> Direction:
    return "input" if word == "in" else "output"


def _chip(lines: list[str]) -> int | None:
    """The board's own serial number or chip id outranks the name of a target."""
    serials = {_SERIALS.get(found[1]) for line in lines if (found := _SERIAL.search(line))} - {None}
    serials |= {int(found[1], 16) for line in lines if (found := _CID.search(line))}
    chips = serials or {int(found[1], 16) for line in lines if (found := _PID.search(line))}
    return chips.pop() if len(chips) == 1 else None


def _printed(lines: list[str]) -> list[ListedTensor]:
    numbered: dict[LogKey, _Said] = {}
    unnumbered: list[tuple[LogKey, _Said]] = []
    key: LogKey = (None, None)
    said = _Said()
    for number, line in enumerate(lines, 1):
        if complaint := _COMPLAINT.match(line):
            line, key, said = "sizes_of_dim:" + line[complaint.end() :], (None, None), _Said()
        elif _WISH.search(line):
            continue
        if "sizes_of_dim" not in line and (_COUNT.search(line) or ovxlib.MARK.search(line)):
            heading = _HEADING.search(line)
            key, said = (heading and _side(heading[1]), None), _Said()
            continue
        named = _NAMED.search(line)
        if named and (_HEADING.search(line) or _SIZES_OF_DIM.search(line) or "[" in named[0]):
            key = (_side(named[1]), int(named[2]))
            said = numbered.setdefault(key, _Said())
        elif heading := _HEADING.search(line):
            named, key, said = None, (_side(heading[1]), None), _Said()
        else:
            named = None
        if (stated := _sizes(line, said, loosely=bool(named))) is not None:
            sizes, either_order, rest = stated
            if said.sizes and not named and (key[1] is None or said.sizes != sizes):
                key, said = (key[0], None), _Said()  # the next one under the same heading
            if key[1] is None:
                unnumbered.append((key, said))
            if number == len(lines) and rest.strip() == ",":
                raise Unreadable(f"it stops in the middle of line {number}; capture the log again")
            interrupted = rest.lstrip(",").startswith("[")  # by a message of the kernel's
            _record(said, sizes, either_order, number, interrupted or (number == len(lines) and not rest))
        for name, value in _FIELD.findall(line):
            name = name.removeprefix("tf_")
            said.numbers[_ALIASES.get(name, name)] = float(value)
    if any(said.by_axis and not said.sizes for said in (said, *numbered.values())):
        raise Unreadable("it gives some of a tensor's sizes_of_dim and not the rest; print all four")
    return [_tensor(key, said) for key, said in (*numbered.items(), *unnumbered) if said.sizes]


def _sizes(line: str, said: _Said, loosely: bool) -> tuple[tuple[int, ...], bool, str] | None:
    """The sizes on a line, whether their order is in doubt, and the text after them."""
    if single := _ONE_SIZE.findall(line):
        said.by_axis.update((int(axis), int(size)) for axis, size in single)
        if len(said.by_axis) < said.numbers.get("dim_count", 4):
            return None
        sizes = tuple(size for _, size in sorted(said.by_axis.items()))
        said.by_axis.clear()
        return sizes, False, " "
    if (found := _SIZES_OF_DIM.search(line)) and not line.startswith("]", found.end(1), found.start(1) + 2):
        return tuple(map(int, re.findall(r"\d+", found[1]))), False, line[found.end() :]
    if not loosely:
        return None
    for found in _SHAPE.finditer(line):
        if len(sizes := tuple(map(int, re.findall(r"\d+", found[1])))) > 1:  # one number is a rank or bytes
            return sizes, True, line[found.end() :]
    axes = dict(_AXIS.findall(line))
    if axes.keys() >= set("chw"):
        order = "cwhn" if "".join(axes) in ("nhwc", "cwhn") else "whcn"
        return tuple(int(axes.get(letter, 1)) for letter in order), True, " "
    return None


def _record(said: _Said, sizes: tuple[int, ...], either_order: bool, line: int, unfinished: bool) -> None:
    if said.sizes:
        old, new = ([size for size in listed if size > 1] for listed in (said.sizes, sizes))
        if new != old and not ((either_order or said.either_order) and new == old[::-1]):
            raise Unreadable(
                f"lines {said.line} and {line} give one tensor different sizes; keep one whole run"
            )
        if either_order or not said.either_order:
            return
    said.sizes, said.either_order, said.line, said.unfinished = sizes, either_order, line, unfinished


def _tensor(key: LogKey, said: _Said) -> ListedTensor:
    numbers, sizes = said.numbers, said.sizes
    if not said.either_order and (rank := int(numbers.get("dim_count", 0))) > 0:
        sizes = sizes[:rank]
    scale, zero_point = numbers.get("scale"), numbers.get("zp")
    if "fl" in numbers and (numbers.get("quantization_format") == 1 or not scale):
        scale, zero_point = fixed_point_scale(int(numbers["fl"])), 0
    return ListedTensor(
        *key,
        name=(key[0] or "tensor") + ("" if key[1] is None else f"[{key[1]}]"),
        shape=sizes[::-1],
        dtype=TYPE_CODES.get(int(numbers.get("data_format", -1))),
        scale=scale,
        zero_point=None if zero_point is None else int(zero_point),
        either_order=said.either_order,
        unfinished=said.unfinished,
    )
