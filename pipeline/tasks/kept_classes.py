"""Finds the classes that `outputs.classes` names."""

from collections.abc import Sequence
from dataclasses import fields

from pipeline.errors import Refused, nearest, quoted
from pipeline.portable.decode import Names
from pipeline.tasks.task import Task

_KEY = "outputs.classes"
_MOST_CLASSES = 2**24  # The decoders compute in float32, which holds no larger whole number exactly.


def can_keep_classes(task: Task) -> bool:
    return any(field.name == "kept_classes" for field in fields(task.form))


def class_numbers(asked: Sequence[str | int], names: Names, count: int | None) -> tuple[int, ...]:
    """Returns the model's numbers for these names and numbers. `count` is None where the model does not show it."""
    return tuple(sorted({number for one in asked for number in _numbers_of(one, names, count)}))


def _numbers_of(asked: str | int, names: Names, count: int | None) -> list[int]:
    """Several classes may share a name. Digits in quotes are a number, unless a class is called so."""
    if named := [number for number, name in enumerate(names) if name == asked]:
        return named
    if isinstance(asked, str) and not asked.isdecimal():
        way_out = (
            nearest(asked, names) if names else "the model has no names, so give numbers or set outputs.names"
        )
        raise Refused(f"no class is called {quoted(asked)}; {way_out}", key=_KEY)
    if int(asked) >= (count or _MOST_CLASSES):
        known = (
            f"the model's classes are 0 to {count - 1}" if count else "give one of the model's class numbers"
        )
        raise Refused(f"there is no class {asked}; {known}", key=_KEY)
    return [int(asked)]
