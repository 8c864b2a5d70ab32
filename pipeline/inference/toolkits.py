"""Adds the runs that `--tflite` and `--acuitylite` ask for to an output folder's models."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from pipeline.acuitylite.inference import quantized_network
from pipeline.acuitylite.prepared import read_prepared
from pipeline.inference.models import Models
from pipeline.routes.tflite.deliver import open_tflite


@contextmanager
def with_toolkits(models: Models, *, acuitylite: bool, tflite: bool) -> Iterator[Models]:
    runs = dict(models.runs)
    with ExitStack() as stack:
        if tflite:
            runs["tflite"] = open_tflite(models.folder, models.manifest)
        if acuitylite:
            runs["acuitylite"] = stack.enter_context(quantized_network(read_prepared(models.folder)))
        yield replace(models, runs=runs)
