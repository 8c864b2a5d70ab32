"""The boards, each with its chip, its routes and its runtimes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from pipeline.targets import chips
from pipeline.targets.chips import Chip, Quantization

# What runs a network for the host code. With "caller", the user's program does, in a runtime that has no back end.
Runtime = Literal["nnsdk", "openvx", "ksnn", "delegate", "caller"]


@dataclass(frozen=True)
class Board:
    called: str  # in a sentence, with its article
    chip: Chip
    vendor: str  # whose toolkit and drivers it has
    routes: tuple[str, ...]  # the most recommended first
    runtimes: tuple[Runtime, ...]
    has_mesa: bool = False  # whether Mesa's open driver knows the NPU

    @property
    def needs_tflite(self) -> bool:
        """Returns whether every route starts from model.tflite. Each board that has another has pegasus."""
        return "pegasus" not in self.routes

    @property
    def is_named_after_chip(self) -> bool:
        return self.called.endswith(self.chip.name)

    @property
    def described(self) -> str:
        """Returns words such as "a VIM3 (A311D)" or "a T527"."""
        return self.called if self.is_named_after_chip else f"{self.called} ({self.chip.name})"


_KHADAS_ROUTES = ("pegasus", "legacy", "tflite", "ksnn")
_KHADAS_RUNTIMES: tuple[Runtime, ...] = ("nnsdk", "openvx", "ksnn", "delegate")
_AMLOGIC_ROUTES = ("pegasus", "legacy", "tflite")
_AMLOGIC_RUNTIMES: tuple[Runtime, ...] = ("nnsdk", "openvx", "delegate")

BOARDS = {
    "vim3": Board("a VIM3", chips.A311D, "Khadas", _KHADAS_ROUTES, _KHADAS_RUNTIMES, has_mesa=True),
    "vim3l": Board("a VIM3L", chips.S905D3, "Khadas", _KHADAS_ROUTES, _KHADAS_RUNTIMES, has_mesa=True),
    "vim4": Board("a VIM4", chips.A311D2, "Khadas", ("adla",), ("caller",)),
    "c308x": Board("a C308X", chips.C308X, "Amlogic", _AMLOGIC_ROUTES, _AMLOGIC_RUNTIMES),
    "c305x": Board("a C305X", chips.C305X, "Amlogic", _AMLOGIC_ROUTES, _AMLOGIC_RUNTIMES),
    "imx8mp": Board("an i.MX 8M Plus", chips.IMX8MP, "NXP", ("tflite",), ("delegate", "caller")),
    "stm32mp25": Board(
        "an STM32MP25", chips.STM32MP25, "ST", ("stedgeai", "tflite"), ("openvx", "delegate", "caller")
    ),
    "t527": Board("a T527", chips.T527, "Allwinner", ("pegasus",), ("caller",)),
    "a733": Board("an A733", chips.A733, "Allwinner", ("pegasus",), ("caller",)),
}
BoardName: TypeAlias = Literal[tuple(BOARDS)]  # type: ignore[valid-type]


@dataclass(frozen=True)
class Target:
    board: BoardName
    quantization: Quantization = "uint8"

    @property
    def facts(self) -> Board:
        return BOARDS[self.board]

    @property
    def chip(self) -> Chip:
        return self.facts.chip


def is_adla(target: Target | None) -> bool:
    """Returns whether the NPU is Amlogic's ADLA, which lists a tensor's sizes as model.tflite does."""
    return target is not None and target.chip.npu is None


def board_with(chip_id: int) -> str | None:
    """Returns the name of the board whose .nb files have this id."""
    return next((name for name, one in BOARDS.items() if one.chip.npu and one.chip.npu.id == chip_id), None)


def chip_name(chip_id: int) -> str | None:
    """Returns a name such as "VIM3L's S905D3" or "T527", or None for an unknown id."""
    if not (name := board_with(chip_id)):
        return chips.OTHER_CHIPS.get(chip_id)
    board = BOARDS[name]
    return board.chip.name if board.is_named_after_chip else f"{name.upper()}'s {board.chip.name}"


def chip_text(chip_id: int) -> str:
    return f"0x{chip_id:02X} ({chip_name(chip_id) or 'unknown to prep'})"


def without_times(board: str) -> str:
    """Says why a board has no milliseconds."""
    chip = BOARDS[board].chip
    lacking = "no published measurement" if chip.timing else "no model of the speed"
    return f'prep predicts no time for the board "{board}", since it has {lacking} of the {chip.name}'
