"""The two ways in which a command ends badly, and help with wording them."""

import difflib
import json
from collections.abc import Iterable, Sequence


class Refused(Exception):
    """Bad input (exit status 2). The message gives the key, file or node, the finding and the way out.

    Where a caller words the refusal for another place than the config, the key is given apart from the rest.
    """

    def __init__(self, finding: str, *, key: str | None = None) -> None:
        super().__init__(f"{key}: {finding}" if key else finding)
        self.finding, self.key = finding, key


class CheckFailed(Exception):
    """A verification did not hold (exit status 1)."""


def printable(name: object) -> str:
    """A file's name need not be valid text; this is."""
    return str(name).encode(errors="replace").decode()


def quoted(name: object) -> str:
    """A user's name or path in double quotes, with control characters escaped."""
    return json.dumps(printable(name), ensure_ascii=False)


def nearest(name: str, valid: Iterable[str]) -> str:
    """The clause that follows an unknown name: the closest valid one, or else the first few."""
    by_lower = {choice.lower(): choice for choice in valid}
    if close := difflib.get_close_matches(name.lower(), by_lower, n=1, cutoff=0.5):
        return f"the nearest is {quoted(by_lower[close[0]])}"
    if not by_lower:
        return "there are none to choose from"
    shown = ", ".join(quoted(choice) for choice in list(by_lower.values())[:12])
    return f"choose from {shown}" + (", ..." if len(by_lower) > 12 else "")


def listed(items: Sequence[str], conjunction: str = "and") -> str:
    """As in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, [", ".join(items[:-1]), items[-1]]))


def and_more(places: Sequence[str]) -> str:
    """The first of some places, and how many follow."""
    return places[0] + (f" (and {len(places) - 1} more)" if len(places) > 1 else "")
