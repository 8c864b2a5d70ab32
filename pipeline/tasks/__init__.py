"""What a model's outputs mean: a decoder for each task, and how far two models' results agree."""

from pipeline.tasks.agreement import METRICS, agreement, doubt
from pipeline.tasks.reader import Reader, recognise
from pipeline.tasks.results import Classes, Detections, Result, Segments
from pipeline.tasks.show import describe, draw

__all__ = [
    "METRICS",
    "Classes",
    "Detections",
    "Reader",
    "Result",
    "Segments",
    "agreement",
    "describe",
    "doubt",
    "draw",
    "recognise",
]
