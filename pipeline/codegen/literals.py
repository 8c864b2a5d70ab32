"""Text and numbers as C source. A user's name comes out as one line of ASCII that can only be text."""

import string

import numpy as np

_PLAIN = frozenset((string.ascii_letters + string.digits + " _-+.,:;/()[]<>=#@!").encode())


def c_string(text: str) -> str:
    """A string literal that is also safe inside a comment: `*`, `?`, quotes and the rest become octal."""
    data = text.encode(errors="replace")
    return '"' + "".join(chr(byte) if byte in _PLAIN else f"\\{byte:03o}" for byte in data) + '"'


def c_float(number: float) -> str:
    """The shortest literal that gives this float32."""
    if np.isnan(number):
        return "NAN"
    if np.isinf(number):
        return "INFINITY" if number > 0 else "-INFINITY"
    return f"{np.float32(number)!s}f"
