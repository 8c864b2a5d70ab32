"""Reads and writes the keys that name an output, or a range of its channels or columns, as in `head[0:10]`."""

import re
from collections.abc import Collection

from pipeline.errors import Refused, nearest, quoted


def reference(name: str, start: int, stop: int, width: int) -> str:
    return name if (start, stop) == (0, width) else f"{name}[{start}:{stop}]"


def parse_reference(
    text: str, names: Collection[str], key: str, kind: str = "output"
) -> tuple[str, int, int | None]:
    """Returns the output's name, and the start and the end of the range. The end is None where it is open."""
    ranged = None if text in names else re.fullmatch(r"(.*)\[ *(\d*) *: *(\d*) *\]", text, re.DOTALL)
    if (name := ranged[1] if ranged else text) not in names:
        raise Refused(f"no {kind} is called {quoted(name)}; {nearest(name, names)}", key=key)
    return (name, int(ranged[2] or 0), int(ranged[3]) if ranged[3] else None) if ranged else (name, 0, None)
