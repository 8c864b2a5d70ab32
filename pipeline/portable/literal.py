"""Gives `typing.Literal`, or a stand-in for it where Python is older than 3.8."""

import sys
from collections import defaultdict

if sys.version_info >= (3, 8):
    from typing import Literal
else:
    Literal = defaultdict(lambda: str)

__all__ = ["Literal"]
