"""A model's .tflite, made and verified as in a run, from the toolkit's own ranges; and the host program."""

import subprocess
import sys
from dataclasses import dataclass

from pipeline.output.describe import describe
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.routes.tflite.flatbuffer import serialized
from pipeline.routes.tflite.graph import Graph, order_of
from pipeline.routes.tflite.litert import LiteRT
from pipeline.routes.tflite.rules import written
from pipeline.routes.tflite.verify import faults
from pipeline.targets.absorb import absorb
from tests.support import noise_for


@dataclass
class File:
    graph: Graph
    faults: list
    outputs: list  # for `noise_for(model)`

    @property
    def operators(self):
        return " ".join(operator.op for operator in self.graph.operators)


def file_of(model):
    network = Network(absorb(model))
    pictures = [noise_for(model, seed)[network.input] for seed in range(3)]
    ranges = toolkit_ranges(network, observe(network, pictures, pixel_input=False), "uint8")
    ports = [port for side in describe(model, None) for port in side]
    made = written(network, ranges, {port.name: order_of(port) for port in ports})
    contents = serialized(made.graph)
    found = list(faults(contents, made, network, ranges, ports, pictures[0]))
    return File(made.graph, found, list(LiteRT(contents, ports)({network.input: pictures[0]}).values()))


def host(out, *arguments):
    command = [sys.executable, "-B", out / "board/python/run_model.py", *arguments]
    return subprocess.run(command, cwd=out, capture_output=True, text=True)
