"""The chips. docs/boards.md says where each fact comes from."""

from dataclasses import dataclass
from typing import Literal

from pipeline.graph.ops import Trait, ops_with
from pipeline.targets.timing.work import Timing

Quantization = Literal["uint8", "int8", "int16"]


@dataclass(frozen=True)
class AcuityNpu:
    """One model of VeriSilicon's NPU, for which the toolkit Acuity compiles."""

    id: int  # as a .nb's header has it
    acuitylite_name: str  # Given a name that it does not know, acuitylite compiles for another chip.
    timing: Timing  # It steers the speed stage and tuning's splits, and gives the figures in the reports.
    formats: tuple[int, ...] = ()  # the versions of .nb that the chip's driver is known to take
    # The compiler's names for features that the simulator cannot run from a .nb. It stops, or gives wrong values.
    not_simulated: tuple[str, ...] = ()
    other_name: str | None = None  # where the vendor's own toolkit does not use acuitylite's

    @property
    def toolkit_name(self) -> str:
        return self.other_name or self.acuitylite_name


@dataclass(frozen=True)
class Chip:
    name: str
    quantizations: tuple[Quantization, ...]  # those that a route can bring onto it
    npu: AcuityNpu | None  # None for an NPU of another design

    @property
    def timing(self) -> Timing | None:
        return self.npu.timing if self.npu else None

    @property
    def has_times(self) -> bool:
        """Says whether published measurements turn the chip's cycles into milliseconds."""
        return bool(self.timing and self.timing.board_factors)


_KB = 1 << 10

A311D_TIMING = Timing(
    "A311D", 1024 * _KB, "a311d.json", "a311d_board.json", megahertz=800, peak_products=3125
)
# The SRAM of each of these is the power of two with which the estimate fits the compiler best.
_S905D3_TIMING = Timing(
    "S905D3", 512 * _KB, "s905d3.json", "s905d3_board.json", idle_rules=("colour", "means")
)
_C308X_TIMING = Timing("C308X", 1024 * _KB, "c308x.json", "c308x_board.json", idle_rules=("means",))
_C305X_TIMING = Timing("C305X", 512 * _KB, "c305x.json", idle_rules=("means", "depthwise"))
_IMX8MP_TIMING = Timing(
    "i.MX 8M Plus",
    256 * _KB,
    "imx8mp.json",
    "imx8mp_board.json",
    idle_rules=("factors", "means", "depthwise"),
)
_STM32MP25_TIMING = Timing(
    "STM32MP25", 128 * _KB, "stm32mp25.json", "stm32mp25_board.json", idle_rules=("means",)
)
_T527_TIMING = Timing(
    "T527",
    128 * _KB,
    "t527.json",
    "t527_board.json",
    idle_rules=("leaky", "depthwise"),
    fused=("Add", "LeakyRelu", "PRelu"),
    reshuffles=False,
)
_A733_TIMING = Timing(
    "A733",
    256 * _KB,
    "a733.json",
    "a733_board.json",
    idle_rules=("hard-swish", "shuffles", "means"),
    fused=("Add", *sorted(ops_with(Trait.ACTIVATION))),
    reshuffles=False,
)

_KHADAS_FORMATS = (0x1000C, 0x1000E, 0x1000F)
# The older cores' dot-product units, for which a Conv's weights get another order, and their tiling in SRAM.
_UNITS_AND_TILING = ("NN_ZDP3", "NN_ZDP6", "NN_XYDP6", "NN_XYDP9", "SWTILING_PHASE1", "SWTILING_PHASE2")
_WITH_WEIGHT_CODING = (*_UNITS_AND_TILING, "HUFFMAN")
_ALL: tuple[Quantization, ...] = ("uint8", "int8", "int16")

A311D = Chip(
    "A311D", _ALL, AcuityNpu(0x88, "VIPNANOQI_PID0X88", A311D_TIMING, _KHADAS_FORMATS, _UNITS_AND_TILING)
)
S905D3 = Chip(
    "S905D3",
    ("uint8", "int8"),
    AcuityNpu(
        0x99, "VIPPICO_V3_PID0X99", _S905D3_TIMING, _KHADAS_FORMATS, _WITH_WEIGHT_CODING, "VIPNANOQI_PID0X99"
    ),
)
C308X = Chip(
    "C308X", _ALL, AcuityNpu(0xA1, "VIPNANOQI_PID0XA1", _C308X_TIMING, not_simulated=_WITH_WEIGHT_CODING)
)
C305X = Chip(
    "C305X", _ALL, AcuityNpu(0xBE, "VIP9000NANODI_PID0XBE", _C305X_TIMING, other_name="VIPNANOQI_PID0XBE")
)
IMX8MP = Chip("i.MX 8M Plus", ("uint8",), AcuityNpu(0x9F, "VIP8000NANOSI_PLUS_PID0X9F", _IMX8MP_TIMING))
STM32MP25 = Chip(
    "STM32MP25",
    ("uint8",),
    AcuityNpu(
        0x15,
        "GCNANOULTRA31_VIP2_PID0X15",
        _STM32MP25_TIMING,
        (0x1001E, 0x10020),
        _WITH_WEIGHT_CODING,
        "stm32mp25",
    ),
)
T527 = Chip(
    "T527", ("uint8", "int16"), AcuityNpu(0x10000016, "VIP9000NANOSI_PLUS_PID0X10000016", _T527_TIMING)
)
A733 = Chip(
    "A733",
    ("uint8", "int16"),
    AcuityNpu(0x1000003B, "VIP9000NANODI_PLUS_PID0X1000003B", _A733_TIMING, (0x1001E, 0x10020, 0x20000)),
)
A311D2 = Chip("A311D2", ("uint8",), None)  # It has Amlogic's own NPU, ADLA.

# Further chips whose .nb files are in circulation. prep names them, and prepares no model for them.
OTHER_CHIPS = {0x7D: "A311D, first revision", 0xC1: "SL1680", 0xC2: "SL1640", 0xEE: "V853"}
