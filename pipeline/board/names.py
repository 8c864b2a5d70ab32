"""Finds an ONNX name in the names that Acuity and users make from it."""

import re
from collections.abc import Sequence


def plain(name: str) -> str:
    """Tools put "_" for whatever a file name or an identifier cannot hold."""
    return re.sub(r"[\W_]+", "_", name).strip("_")


def attached_output(name: str, outputs: Sequence[str]) -> int | None:
    """The output that `attach_<tensor>/out0` or the older `attach_<Op>_<node>/out0` stands for."""
    found = re.search(r"attach_(.+?)_out\d+(?:_|$)", plain(name))
    if not found:
        return None
    for stem in (found[1], found[1].partition("_")[2]):
        places = [place for place, output in enumerate(outputs) if plain(output) == stem]
        if places:
            return places[0] if len(places) == 1 else None
    return None
