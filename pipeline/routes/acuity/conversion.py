"""The one description of a conversion, which every toolkit's dialect is written from."""

from dataclasses import dataclass

import numpy as np

from pipeline.errors import Refused
from pipeline.output import paths
from pipeline.output.manifest import Manifest
from pipeline.portable.preprocessing import Layout, Preprocessing
from pipeline.targets.boards import Target
from pipeline.targets.chips import AcuityNpu


@dataclass(frozen=True)
class Conversion:
    """The toolkit decodes a picture as RGB, reverses it or not, subtracts `mean` and divides by `divisor`."""

    model: str  # a path within the output folder
    ranges: str | None  # likewise; None where the toolkit finds them itself
    int16_layers: tuple[str, ...]  # the manifest's
    is_hybrid: bool  # whether they run in int16 without being asked for
    target: Target
    shape: tuple[int, ...]
    layout: Layout
    files: tuple[str, ...]  # the lines of dataset.txt; the batch is always 1
    reverse: bool
    mean: tuple[float, ...]  # of pixels 0-255, in the order that the model's input takes
    divisor: float
    has_tflite: bool = False

    @property
    def npu(self) -> AcuityNpu:
        assert self.target.chip.npu  # `describe` refuses any other.
        return self.target.chip.npu

    @property
    def quantizer(self) -> str:
        return "asymmetric_affine" if self.target.quantization == "uint8" else "dynamic_fixed_point"

    def in_int16(self, *, hybrid: bool) -> tuple[str, ...]:
        """Returns the layers to convert in int16. `hybrid` asks for those that the run only advised."""
        return self.int16_layers if hybrid or self.is_hybrid else ()

    def mean_string(self, fourth: float) -> str:
        """Returns four numbers, for one channel too. What the fourth means depends on the dialect."""
        return " ".join(number(value) for value in (*(*self.mean, 0, 0)[:3], fourth))


def number(value: float) -> str:
    """Writes more digits than float32 holds, and no exponent, which YAML 1.1 would read as text."""
    return np.format_float_positional(float(value) + 0.0, precision=10, fractional=False, trim="-")


def reverses(preprocessing: Preprocessing) -> bool:
    """Says whether a calibration picture, which decodes as RGB, must be reversed to become the input."""
    return preprocessing.input_color == "bgr" and preprocessing.apply != "host"


def describe(manifest: Manifest) -> Conversion:
    """Describes what pegasus converts. Without that route in the manifest, it is the variant with ranges."""
    preprocessing, target = manifest.preprocessing, manifest.target
    if preprocessing is None or target is None or manifest.calibration is None:
        raise Refused(
            "this folder was prepared without [target] or [calibration], so there is nothing to quantize"
            " for or with; add them to the config and repeat `prep run`"
        )
    if not target.chip.npu:
        raise Refused(
            f"this folder is for {target.facts.called}, whose NPU is not one that acuitylite compiles for; convert it "
            f"with {target.facts.routes[0]}/convert.sh, and measure its {paths.TFLITE} with `prep eval --tflite`"
        )
    channels = preprocessing.input_channels
    frame = preprocessing.frame
    lengths = {"n": 1, "c": channels, "h": frame.height, "w": frame.width}
    mean, divisor = (0.0,) * channels, 1.0
    if preprocessing.apply == "toolkit":
        mean = tuple((np.broadcast_to(preprocessing.mean, channels) * preprocessing.divide_by).tolist())
        divisor = preprocessing.std[0] * preprocessing.divide_by
    record = manifest.routes.get("pegasus") or (manifest.accuracy.with_ranges if manifest.accuracy else None)
    return Conversion(
        model=record.model if record else paths.MODEL,
        ranges=record.ranges if record else None,
        int16_layers=manifest.accuracy.int16_layers if manifest.accuracy else (),
        is_hybrid=bool(manifest.accuracy and manifest.accuracy.is_hybrid),
        has_tflite=manifest.tflite is not None,
        target=target,
        shape=tuple(lengths[axis] for axis in preprocessing.layout),
        layout=preprocessing.layout,
        files=tuple(manifest.calibration.sources),
        reverse=reverses(preprocessing),
        mean=mean,
        divisor=divisor,
    )
