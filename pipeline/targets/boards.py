"""The boards, and the number formats of their NPU."""

from dataclasses import dataclass
from typing import Literal

Board = Literal["vim3", "vim3l"]
Quantization = Literal["uint8", "int8", "int16"]

OPSET = 11  # Khadas's toolkits pin onnx 1.6.0, which knows no later opset or IR version
IR_VERSION = 6


@dataclass(frozen=True)
class Chip:
    name: str
    pid: int
    quantizations: tuple[Quantization, ...]


CHIPS: dict[Board, Chip] = {
    "vim3": Chip("A311D", 0x88, ("uint8", "int8", "int16")),
    "vim3l": Chip("S905D3", 0x99, ("uint8", "int8")),
}


@dataclass(frozen=True)
class Target:
    board: Board
    quantization: Quantization = "uint8"

    @property
    def chip(self) -> Chip:
        return CHIPS[self.board]
