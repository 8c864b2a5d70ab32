"""The boards, a row for each, and the number formats of their NPU."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

Quantization = Literal["uint8", "int8", "int16"]

OPSET = 11  # Khadas's toolkits pin onnx 1.6.0, which knows no later opset or IR version
IR_VERSION = 6


@dataclass(frozen=True)
class Board:
    chip: str
    chip_id: int  # as a .nb's header has it
    acuity_name: str  # the value of the toolkits' --optimize
    quantizations: tuple[Quantization, ...]
    in_acuitylite: bool  # whether that can compile for the chip
    routes: tuple[str, ...] = ("pegasus", "legacy", "tflite", "ksnn")  # the most recommended first


BOARDS = {
    "vim3": Board("A311D", 0x88, "VIPNANOQI_PID0X88", ("uint8", "int8", "int16"), in_acuitylite=True),
    "vim3l": Board("S905D3", 0x99, "VIPNANOQI_PID0X99", ("uint8", "int8"), in_acuitylite=False),
}
BoardName: TypeAlias = Literal[tuple(BOARDS)]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Target:
    board: BoardName
    quantization: Quantization = "uint8"

    @property
    def hardware(self) -> Board:
        return BOARDS[self.board]
