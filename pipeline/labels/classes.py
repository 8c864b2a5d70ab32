"""Which of the model's classes each of the data's categories is."""

from dataclasses import dataclass, replace

from pipeline.errors import Refused, and_more, nearest, quoted
from pipeline.labels.coco_classes import COCO_IDS, COCO_NAMES
from pipeline.labels.dataset import DataSet, Wanted, spelling

_GIVE_NAMES = "set outputs.names to the model's classes, as the labels spell them, and repeat `prep run`"


@dataclass(frozen=True)
class Matching:
    classes: dict[int, int]  # by category; one that is absent is not scored
    how: str
    warnings: tuple[str, ...] = ()
    is_guess: bool = False


def match_classes(data: DataSet, wanted: Wanted) -> Matching:
    """By name where both have names, and otherwise by number or order."""
    first_use = {label.category: label.where for label in reversed(list(data.labels()))}
    in_order = _in_order(data, wanted, set(first_use))
    if _may_be_cocos(data, wanted, set(first_use)):
        as_coco = match_classes(data, replace(wanted, names=COCO_NAMES))
        # Labels that list all 80 classes in COCO's order need no guess.
        if not (
            in_order
            and data.stated_classes == wanted.classes
            and as_coco.classes.items() <= in_order.classes.items()
        ):
            how = "by the names of COCO's own 80 classes"
            warnings = (_guessed("the model has no class names", how), *as_coco.warnings)
            return Matching(as_coco.classes, how, warnings, is_guess=True)
    by_name = _by_name(data, wanted, in_order.classes if in_order else {})
    if by_name:
        return _completed(data, wanted, by_name, in_order, first_use)
    if not in_order:
        raise _unmatched(data, wanted, first_use)
    names = [name for name in data.categories.values() if name and not name.isdecimal()]
    if wanted.names and names:
        doubt = f"the labels' names ({quoted(names[0])}, ...) are not the model's ({quoted(wanted.names[0])}, ...)"
    elif data.stated_classes and wanted.classes and data.stated_classes != wanted.classes:
        lacking = "the model has no class names" if names else "the labels have no class names"
        doubt = (
            f"the labels have {data.stated_classes} classes and the model has {wanted.classes}, and {lacking}"
        )
    elif in_order.is_guess:
        doubt = "the labels have no class names" if wanted.names else "the model has no class names"
    else:
        return in_order
    return Matching(in_order.classes, in_order.how, (_guessed(doubt, in_order.how),), is_guess=True)


def _guessed(doubt: str, how: str) -> str:
    return f"{doubt}, so the classes were matched {how}, which is a guess. To be sure, {_GIVE_NAMES}"


def _may_be_cocos(data: DataSet, wanted: Wanted, used: set[int]) -> bool:
    """Returns whether the model has 80 unnamed classes, and most of the labels' names are among COCO's 80."""
    if wanted.names or wanted.classes != len(COCO_NAMES) or wanted.kind == "classes":
        return False
    return 2 * sum(spelling(data.categories[category]) in COCO_NAMES for category in used) > len(used)


def _by_name(data: DataSet, wanted: Wanted, in_order: dict[int, int]) -> dict[int, int]:
    """Where two classes share a name, as ImageNet's two cranes do, the order decides."""
    numbers: dict[str, list[int]] = {}
    for number, name in enumerate(wanted.names):
        numbers.setdefault(spelling(name), []).append(number)
    return {
        category: in_order[category] if in_order.get(category) in alike else alike[0]
        for category, name in data.categories.items()
        if name and (alike := numbers.get(spelling(name)))
    }


def _completed(
    data: DataSet,
    wanted: Wanted,
    by_name: dict[int, int],
    in_order: Matching | None,
    first_use: dict[int, str],
) -> Matching:
    """A name that the model lacks may be another spelling, if the order is the same for all that it has."""
    others = sorted(set(first_use) - set(by_name))
    if not others:
        return Matching(by_name, "by name")
    first, name = others[0], data.categories[others[0]]
    finding = f"the model has no class {and_more([quoted(data.categories[one] or one) for one in others])}"
    if in_order and by_name.items() <= in_order.classes.items():
        taken = quoted(_name(wanted, in_order.classes[first]))
        warning = (
            f"{first_use[first]}: {finding}. The other names are in the model's order, so it was taken for "
            f"{taken}, which is a guess"
        )
        return Matching(in_order.classes, in_order.how, (warning,), is_guess=True)
    if len(others) == len(first_use):
        raise Refused(
            f"{first_use[first]}: {finding}; {nearest(name, wanted.names)}. Rename it, or {_GIVE_NAMES}"
        )
    warning = f"{first_use[first]}: {finding}, and such labels were left out; {nearest(name, wanted.names)}"
    return Matching(by_name, "by name", (warning,))


def _name(wanted: Wanted, number: int) -> str:
    return wanted.names[number] if number < len(wanted.names) else f"class {number}"


def _in_order(data: DataSet, wanted: Wanted, used: set[int]) -> Matching | None:
    """What the numbers alone suggest; None where they suggest nothing."""
    ids, count = sorted(data.categories), wanted.classes
    same = {category: category for category in ids}
    ranked = {category: rank for rank, category in enumerate(ids)}
    names = [data.categories[category] for category in ids]
    if count is None:
        if data.numbering == "classes":
            return Matching(same, "by number")
        return Matching(ranked, "in the sorted order of the category ids", is_guess=True)
    if data.numbering == "classes":
        if max(used) < count:
            # Training tools sort folders as text, which puts "10" before "2".
            return Matching(same, "by number", is_guess=wanted.kind == "classes" and names != sorted(names))
        if wanted.kind != "classes":
            return None
    if len(ids) == count:
        how = "in the sorted order of the " + ("category ids" if data.numbering == "ids" else "folders")
        return Matching(ranked, how, is_guess=count > 1)
    if data.numbering != "ids":
        return None
    # The file lists other categories than the model has, so their rank says nothing.
    if count == len(COCO_IDS) and used <= set(COCO_IDS) and 0 not in ids:
        known = {category: COCO_IDS.index(category) for category in ids if category in COCO_IDS}
        return Matching(known, "as the ids of COCO's own 80 classes", is_guess=True)
    if max(used) < count and min(ids) >= 0 and (0 in ids or count == COCO_IDS[-1] + 1):
        return Matching(same, "by taking each category id as a class number", is_guess=True)
    if min(ids) > 0 and max(ids) == count:
        return Matching({one: one - 1 for one in ids}, "by counting the category ids from 1", is_guess=True)
    return None


def _unmatched(data: DataSet, wanted: Wanted, first_use: dict[int, str]) -> Refused:
    assert wanted.classes
    has = "one class" if wanted.classes == 1 else f"{wanted.classes} classes"
    if data.numbering == "classes":
        beyond = min(category for category in first_use if category >= wanted.classes)
        return Refused(
            f"{first_use[beyond]}: class {beyond} is beyond the model's {has}, counted from 0; give labels "
            "that are numbered as the model's classes are"
        )
    what = "categories" if data.numbering == "ids" else "class folders"
    names = "none of its names is among them" if wanted.names else "no names for them"
    return Refused(
        f"{quoted(data.source)} has {len(data.categories)} {what}, and the model has {has} and {names}, so "
        f"prep cannot tell which is which; {_GIVE_NAMES}"
    )
