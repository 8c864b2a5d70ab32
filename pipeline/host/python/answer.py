"""What the program makes of one frame's outputs, for whichever task the model has."""

from typing import Any, Optional

import model
import tail

import decode
import objects
import regions
from cap import Cap


def through_tail(outputs: list, least_score: float) -> Any:
    return objects.candidates(outputs, least_score) if model.DECODE == "boxes" else tail.run(outputs)


def decoded(results: Any, size: tuple, least_score: float, iou: float, cap: Optional[Cap] = None) -> Any:
    decoders = {
        "boxes": lambda: objects.decode(results, size, iou, cap),
        "classes": lambda: decode.classes(results),
        "labels": lambda: decode.labels(results, size),
        "regions": lambda: regions.decode(results, size, least_score, cap),
        "text": lambda: decode.text(results),
        "vector": lambda: decode.vector(results),
        "values": lambda: decode.values(results, size),
        "nothing": lambda: results,
    }
    return decoders[model.DECODE]()
