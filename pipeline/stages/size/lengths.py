"""The forms in which a number can stand for a length, and the lengths that it could stand for."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx_ir as ir

from pipeline.stages.size.axes import Axis, FollowedShape, follows, leaves, levels_of, new, old
from pipeline.stages.size.walk import Held, SizeWalk, SpanningConstant, Unexplained

Form = Callable[[int], float]

ITSELF: list[Form] = [lambda n: n]
LAST: list[Form] = [lambda n: n - 1]
INVERSE: list[Form] = [lambda n: 1 / n]
COUNTS: list[Form] = [*ITSELF, *LAST]
INVERSES: list[Form] = [*INVERSE, lambda n: 1 / max(n - 1, 1)]
ROOTS: list[Form] = [lambda n: n**0.5, lambda n: n**-0.5]
HALVES: list[Form] = [lambda n: n / 2, lambda n: (n - 1) / 2, lambda n: 2 / n, lambda n: 2 / max(n - 1, 1)]
UNBIASED: list[Form] = [lambda n: n / max(n - 1, 1), lambda n: (n - 1) / n]

A_COUNT = "a count of cells"
_WHICH = "which may stand for the height or the width (if for neither, name the node in input.keep)"


@dataclass(frozen=True)
class Match:
    """A length that a number could stand for, and the number's new value if it does."""

    axis: Axis
    value: float


def matches(value: float, axes: Iterable[Axis], forms: Sequence[Form]) -> list[Match]:
    """In the order of `axes`."""
    rounded = 0 < value < 0.5 and value == np.float16(value)
    close = 6e-4 if rounded else 1e-6
    found = []
    for axis in axes if value != 1 else ():
        length = old(axis)
        errors = [abs(value / form(length) - 1) for form in forms] if length > 1 else []
        if errors and min(errors) <= close:
            form = forms[int(np.argmin(errors))]
            found.append(Match(axis, value if new(axis) == length else form(new(axis))))
    return found


def lengths_in(shape: FollowedShape) -> list[Axis]:
    """A tensor's sides, its count of cells, and that count times its channels."""
    sides = [(part,) for axis in shape for part in leaves(axis) if part.spatial]
    whole = tuple(part for axis in shape for part in axis if part.role != "n")
    cells = tuple(part for part in whole if not part.plain)
    levels = [level for axis in shape for level in levels_of(axis)]
    return [axis for axis in dict.fromkeys([*sides, cells, *levels, *shape, whole]) if _is_of_a_map(axis)]


def _is_of_a_map(axis: Axis) -> bool:
    return any(part.role in ("h", "w", "?") for part in leaves(axis))


def by_component(values: np.ndarray, found: Sequence[Sequence[Match]], order: str) -> list[float] | None:
    """A new value for each entry. Where both sides fit, its place in a pair tells; None if it has no such place."""
    result = []
    for at, (value, options) in enumerate(zip(values.ravel().tolist(), found, strict=True)):
        if len({option.value for option in options}) > 1:
            options = [option for option in options if [part.role for part in option.axis] == [order[at % 2]]]
            if not options or not in_pairs(values):
                return None
        result.append(options[0].value if options else value)
    return result


def in_pairs(values: np.ndarray) -> bool:
    return 1 < values.size <= 8 or next((n for n in values.shape[::-1] if n > 1), 1) in (2, 4)


def settle(
    walk: SizeWalk,
    place: tuple[ir.Node, int],
    rule: str,
    after: Sequence[float] | None,
    axes: Sequence[Axis],
    *,
    guess: bool,
    sure: bool,
    meaning: str = "",
) -> bool:
    """Rebuilds or keeps a constant that may stand for `axes`. `after` is None where nothing shows for which."""
    node, slot = place
    values = walk.tensors[node.inputs[slot]].old  # type: ignore[index]
    assert values is not None
    before = values.ravel().tolist()
    same = not follows(*axes) or (after is not None and np.allclose(after, before, 1e-6, 0))
    would_be = "" if after is None else f", now {_text(after)}"
    rebuilt = f"a number that follows the size ({meaning or rule}{would_be})"
    if not walk.rebuilds(node, rebuilt, f"a fixed {_text(before)}", guess=guess, sure=sure or same):
        return False
    if after is None:
        raise Unexplained(node, f"has the constant {_text(before)}, {_WHICH}")
    walk.note(node, slot, Held.CONSTANT, rule, (values, np.reshape(after, values.shape)), axes)
    return True


def _text(values: Sequence[float]) -> str:
    distinct = [f"{value:g}" for value in dict.fromkeys(values)]
    return distinct[0] if len(distinct) == 1 else f"[{', '.join(distinct)}]"


def rebuild_uniform(walk: SizeWalk, span: SpanningConstant) -> bool:
    """Notes the site, if it is one value in every cell and that is taken for a count of them, as in a mean."""
    values, node = span.values, span.node
    if values.dtype.kind != "f" or not values.size or values.min() != values.max():
        return False
    value = float(values.flat[0])
    axes = [axis for axis in lengths_in(span.shape) if old(axis) > 2 and follows(axis)]
    is_stride = any(part.stride == value for axis in span.shape for part in leaves(axis))
    found = matches(value, axes, INVERSES if is_stride else COUNTS + INVERSES)
    readers = [reader for output in node.outputs for reader in output.consumers()]
    sums = [t.sums for reader in readers if (t := walk.tensors.get(reader.outputs[0])) and t.sums]
    summed = matches(value, sums, INVERSE if node.op_type == "Mul" else ITSELF)
    if not (found := summed or found) or all(match.value == value for match in found):
        return False
    rebuilt = f"a number that follows the size ({A_COUNT}, now {found[0].value:g})"
    if not walk.rebuilds(node, rebuilt, f"a fixed {value:g}", guess=bool(summed), sure=bool(summed)):
        return False
    if len({match.value for match in found}) > 1:
        raise Unexplained(node, f"has the constant {value:g}, {_WHICH}")
    after = np.full([new(axis) for axis in span.shape], found[0].value)
    walk.note(node, span.slot, Held.CONSTANT, A_COUNT, (values, after), span.shape)
    return True
