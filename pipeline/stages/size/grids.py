"""Rebuilds the constants that lie along a moving axis: grids, strides, anchors and prior boxes.

A constant is taken apart into *columns*: its values over one map, for one level, anchor and component. A column
must be the same everywhere, or run along one side by one of the `formulas`. Anything else was learned.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import prod

import numpy as np

from pipeline.stages.size.axes import Axis, Part, follows, moves, new, old
from pipeline.stages.size.formulas import CENTRED, FORMULAS, IN_CELLS, OF_THE_INPUT, GridFormula, MapSide
from pipeline.stages.size.lengths import rebuild_uniform
from pipeline.stages.size.rows import rebuild_row_numbers
from pipeline.stages.size.walk import Held, SizeDoesNotFit, SizeWalk, SpanningConstant, Unexplained

BOX_SIZES = "box sizes in shares of the input"

_NO_SIZES = (0, 0.1, 0.2, 1)  # fillers, and the variances that SSD keeps beside its priors
_OTHER = {"h": "w", "w": "h"}


@dataclass
class Column:
    values: np.ndarray  # one axis for each of `parts`
    parts: list[Part]
    places: np.ndarray  # where its cells lie in the new constant, flattened
    component: int | None  # its place in a pair or a box
    along: int | None = None  # which of `parts` it runs along
    formulas: list[GridFormula] = field(default_factory=list)

    @property
    def side(self) -> Part:
        """The part that it runs along."""
        return self.parts[self.along or 0]

    @property
    def line(self) -> np.ndarray:
        """Its values along that part."""
        return np.moveaxis(self.values, self.along or 0, 0).reshape(self.side.old, -1)[:, 0]


@dataclass
class Constant:
    span: SpanningConstant
    columns: list[Column]
    tolerance: float  # as a share of a column's largest value


def rebuild(walk: SizeWalk, formulas: Sequence[GridFormula] = FORMULAS) -> str:
    """Notes a site for every span. Gives the sides that the first two components of a box lie along."""
    constants = [
        _analysed(walk, span, formulas) for span in walk.spans if not rebuild_row_numbers(walk, span)
    ]
    running = [column for constant in constants for column in constant.columns if column.along is not None]
    order = next(filter(None, map(_order, running)), "wh")
    shares = [column.formulas for column in running if column.formulas and column.formulas[0].share]
    for constant in constants:
        span = constant.span
        result = np.empty(prod(map(new, span.shape)))
        sizes = _sizes(walk, constant, shares, order)
        if not sizes and rebuild_uniform(walk, span):
            continue
        for column in constant.columns:
            result[column.places] = sizes[id(column)] if id(column) in sizes else _run(walk, constant, column)
        if constant.tolerance > 1e-4:
            result = result.astype(np.float16)
        after = result.reshape([new(axis) for axis in span.shape]).astype(span.values.dtype)
        if after.shape == span.values.shape and np.allclose(after, span.values, constant.tolerance, 1e-7):
            after = span.values
        rules = [column.formulas[0].name for column in constant.columns if column.formulas]
        rules += [BOX_SIZES] if sizes else []
        rule = " and ".join(dict.fromkeys(rules)) or "the same in every cell of a level"
        walk.note(span.node, span.slot, Held.CONSTANT, rule, (span.values, after), span.shape, span)
    return order


def _order(column: Column) -> str | None:
    role = column.side.role
    if column.component is None or role not in _OTHER:
        return None
    return role + _OTHER[role] if column.component % 2 == 0 else _OTHER[role] + role


def _blocks(
    before: np.ndarray, after: np.ndarray, parts: Axis
) -> Iterator[tuple[np.ndarray, np.ndarray, Axis]]:
    """Takes arrays of old and new positions apart into levels, with one axis a part."""
    before, after = before.reshape([part.old for part in parts]), after.reshape([part.new for part in parts])
    at = next((index for index, part in enumerate(parts) if part.levels), None)
    if at is None:
        yield before, after, parts
        return
    levels = parts[at].levels
    olds = np.split(before, np.cumsum([old(level) for level in levels])[:-1], at)
    news = np.split(after, np.cumsum([new(level) for level in levels])[:-1], at)
    for level, first, second in zip(levels, olds, news, strict=True):
        yield from _blocks(first, second, (*parts[:at], *level, *parts[at + 1 :]))


def _columns(span: SpanningConstant) -> Iterator[Column]:
    flat = span.values.astype(np.float64).ravel()
    boxes = [index for index, axis in enumerate(span.shape) if old(axis) in (2, 4) and not moves(axis)]
    if span.node.op_type == "ScatterND" and span.slot == 1:
        boxes = [len(span.shape) - 1]
    positions = np.arange(flat.size), np.arange(prod(map(new, span.shape)))
    for before, after, parts in _blocks(*positions, sum(span.shape, ())):
        cells = [index for index, part in enumerate(parts) if part.role]
        ends = range(-len(cells), 0)
        before, after = np.moveaxis(before, cells, ends), np.moveaxis(after, cells, ends)
        for index in np.ndindex(before.shape[: len(parts) - len(cells)]):
            first = np.unravel_index(np.ravel(before[index])[0], span.values.shape)
            component = int(first[boxes[-1]]) if boxes else None
            yield Column(flat[before[index]], [parts[at] for at in cells], after[index], component)


def _analysed(walk: SizeWalk, span: SpanningConstant, formulas: Sequence[GridFormula]) -> Constant:
    if span.values.dtype.kind != "f":
        return _fitted(walk, span, 0, formulas)
    try:
        return _fitted(walk, span, 2e-6, formulas)
    except Unexplained:
        with np.errstate(over="ignore"):
            if not np.array_equal(span.values, span.values.astype(np.float16)):
                raise
    return _fitted(walk, span, 1e-3, formulas)


def _fitted(
    walk: SizeWalk, span: SpanningConstant, tolerance: float, formulas: Sequence[GridFormula]
) -> Constant:
    constant = Constant(span, [], tolerance)
    for column in _columns(span):
        constant.columns.append(column)
        varies = [at for at in range(column.values.ndim) if np.ptp(column.values, axis=at).any()]
        if len(varies) == 1:
            column.along = varies[0]
            column.formulas = [f for f in _fitting_formulas(walk, constant, column) if f in formulas]
        if any(column.parts[at].follows for at in varies) and not column.formulas:
            raise Unexplained(
                span.node,
                f"has a constant of shape {list(span.values.shape)} that differs from cell to cell and is no "
                "grid, such as a learned position embedding",
            )
    # A level on which two formulas agree takes the one that the other levels show.
    running = [column for column in constant.columns if column.formulas]
    common = [formula for formula in FORMULAS if all(formula in column.formulas for column in running)]
    for column in running:
        column.formulas = common or column.formulas
    for column in constant.columns:
        _borrow_formula(span, column, running)
    return constant


def _fitting_formulas(walk: SizeWalk, constant: Constant, column: Column) -> list[GridFormula]:
    part, line = column.side, column.line
    if part.role == "?":
        return []
    side = MapSide.both(part, walk.sides[part.role])[0]
    tolerance = constant.tolerance * np.abs(line).max()
    formulas = [
        formula
        for formula in FORMULAS
        if formula.fits(line, side, tolerance) and (formula is not CENTRED or part.old > 3)
    ]
    whole_numbers = constant.span.values.dtype.kind != "f"
    return [formula for formula in formulas if formula.origin is None] if whole_numbers else formulas


def _borrow_formula(span: SpanningConstant, column: Column, running: list[Column]) -> None:
    """A side of one cell shows no step. The same component on another level does."""
    for at, part in enumerate(column.parts):
        first_index = span.node.op_type == "ScatterND" and span.slot == 1 and column.component == 0
        if first_index and part.role == "n" and part.old == 1:
            column.along, column.formulas = at, [IN_CELLS]  # the index of the picture
        if column.along is not None or not (part.spatial and part.old == 1 < part.new):
            continue
        alike = [other for other in running if other.component == column.component]
        if other := next((o for o in alike if o.side.role == part.role), None):
            column.along, column.formulas = at, other.formulas
        elif running and not any(o.side.role == part.role for o in running):
            raise Unexplained(span.node, "has a grid with a side of one cell, which does not show its step")


def _run(walk: SizeWalk, constant: Constant, column: Column) -> np.ndarray:
    """A column's new values, in a shape that broadcasts to its places."""
    if not column.formulas:
        return column.values[tuple(slice(1 if part.follows else None) for part in column.parts)]
    part, line = column.side, column.line
    sides = MapSide.both(part, walk.sides[part.role])
    tolerance = constant.tolerance * np.abs(line).max()
    results = [
        formula.values(line[0], *sides, tolerance)
        for formula in column.formulas
        if formula.share == column.formulas[0].share
    ]
    unsettled = not np.allclose(results[0], results[-1], atol=1e-6)
    if unsettled and constant.span.node.op_type == "Concat":  # coordinate channels, which go by their map
        first, last = column.formulas[0], IN_CELLS if IN_CELLS in column.formulas[1:] else column.formulas[-1]
        stretches = first.origin is not None  # a ramp keeps its ends, and a count keeps its step
        if not stretches:
            last = next((formula for formula in column.formulas if formula.origin), last)
        names = (first.name, last.name) if stretches else (last.name, first.name)
        if part.old == 2 and walk.rebuilds(constant.span.node, *names, guess=stretches) != stretches:
            column.formulas, results = [last], [last.values(line[0], *sides, tolerance)]
    elif unsettled and column.formulas[0].share:
        raise SizeDoesNotFit(
            constant.span.node,
            f"has priors that may be shares of the map or of the input, which differ unless {sides[1].pixels} "
            f"is a multiple of {part.stride}",
        )
    return results[0].reshape([-1 if at == column.along else 1 for at in range(len(column.parts))])


def _sizes(
    walk: SizeWalk, constant: Constant, shares: list[list[GridFormula]], order: str
) -> dict[int, float]:
    """By column, the new value of each box size or stride that is stated as a share of the input.

    Such boxes keep their size in pixels, which is what the network was trained to find.
    """
    span = constant.span
    even = [
        c
        for c in constant.columns
        if not np.ptp(c.values) and not c.formulas and {"h", "w"} <= {part.role for part in c.parts}
    ]
    values = np.array([column.values.flat[0] for column in even])
    if not even or not follows(*span.shape) - {"n"} or not 0 < values.min() <= 1:
        return {}
    strides = all(
        any(
            np.isclose(value, float(part.stride) / walk.sides[part.role].old, 1e-3)
            for part in c.parts
            if part.spatial
        )
        for c, value in zip(even, values, strict=True)
    )
    fillers = np.isclose(values[:, None], _NO_SIZES, 1e-3).any(axis=1).all()
    if (values == 1).all() or not (strides or (shares and not fillers)):
        return {}
    ratios = {role: walk.sides[role].old / walk.sides[role].new for role in "hw"}
    if even[0].component is None and ratios["h"] != ratios["w"]:
        raise Unexplained(span.node, "has box sizes in shares of the input, and nothing shows of which side")
    roles = [order[(column.component or 0) % 2] for column in even]
    pixels = values * [walk.sides[role].old for role in roles]
    # A prior that was cut off at the picture's edge is square, like the others.
    cut = [at for at, value in enumerate(values) if value == 1]
    for at in cut:
        pixels[at] = max(pixels[at], pixels[at ^ 1] if len(even) % 2 == 0 else 0)
    result = pixels / [walk.sides[role].new for role in roles]
    lost = [at for at in cut if pixels[at] <= walk.sides[roles[at]].old]
    whole, kept = (
        "priors that span the whole input",
        "priors of the size in pixels that the input's edge cut them to",
    )
    if lost and walk.rebuilds(span.node, whole, kept, guess=False):
        result[lost] = 1
    # Of the two common prior generators, the one that divides by the map's length cuts boxes off.
    clipped = values.max() <= 1 and (
        bool(cut) or any(set(formulas).isdisjoint(OF_THE_INPUT) for formulas in shares)
    )
    if values.max() <= 1 < result.max() and not any(pixels[at] > walk.sides[roles[at]].old for at in cut):
        cut_off, kept = "priors that are cut off at the input's edge", "priors that outgrow the input"
        clipped = clipped if lost else walk.rebuilds(span.node, cut_off, kept, guess=clipped)
    return dict(zip(map(id, even), np.minimum(result, 1) if clipped else result, strict=True))
