"""`manifest.json`: the record of a run, and what later commands know of an output folder."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import PlainSerializer, TypeAdapter, ValidationError

from pipeline.errors import Refused, quoted
from pipeline.output import paths
from pipeline.portable.preprocessing import Layout, Preprocessing
from pipeline.targets.boards import Target
from pipeline.targets.encoding import Encoding
from pipeline.targets.timing.speed import Speed

FORMAT = 1
AGAIN = "write the folder again with `prep run`"

LOST = "ACCURACY IS LOST"  # opens the warning that says so
MOST_ERROR = 0.15  # of an output that no task judges

RunVerdict = Literal["ok", "doubts", "accuracy-lost"]


@dataclass(frozen=True)
class Score:
    """One quantized model against the float model, on pictures that calibration did not see."""

    agreement: float | None  # the task's metric, 0 to 1; None without a task
    errors: dict[str, float]  # by output: the error's RMS as a share of the float output's
    interval: tuple[float, float] | None = None  # of the agreement, with 95% confidence
    result_errors: dict[str, float] = field(default_factory=dict)  # behind the tail, of what no task reads
    lost: tuple[str, ...] = ()  # a finding for each output, channel or class that 8 bits ruin
    steadier: float | None = None  # the task's second measure, 0 to 1, where its agreement is a noisy one
    lost_classes: tuple[int, ...] = ()  # the numbers of the classes that `lost` names


@dataclass(frozen=True)
class Blame:
    tensor: str
    op: str
    share: float  # its own part of the output error, apart from what it inherits


@dataclass(frozen=True)
class Accuracy:
    metric: str | None
    pictures: int
    plain: Score  # model.onnx with the toolkit's own ranges
    tuned: Score | None = None  # model.tuned.onnx with ranges.json; None unless it was kept
    tuned_without_ranges: Score | None = None  # what ksnn/convert.sh converts; None unless tuned
    tflite: Score | None = None  # model.tflite in LiteRT
    blame: tuple[Blame, ...] = ()  # of the plain model, worst first
    # These run in int16 if `is_hybrid`. Otherwise they are the fewest that would help.
    int16_layers: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # what tuning did
    advice: tuple[str, ...] = ()  # what would help
    nothing_measured: bool = False  # the float model found nothing in the pictures that could be lost
    too_little: str | None = None  # how its results fall short of a fair test, as in "finds only 2 objects"
    steadier_metric: str | None = None  # the name of each score's `steadier`
    blame_tuned: tuple[Blame, ...] = ()  # what is left in the tuned model, worst first
    is_hybrid: bool = False  # `target.int16_layers` put layers in int16, and the scores are of that model
    # "auto" would choose these layers. They are given where only refitted ones would help.
    int16_if_refitted: tuple[str, ...] = ()

    @property
    def delivered_blame(self) -> tuple[Blame, ...]:
        return self.blame_tuned if self.tuned else self.blame

    @property
    def delivered(self) -> Score:
        """Returns the score of what a converter that takes ranges is given."""
        return self.tuned or self.plain

    @property
    def with_ranges(self) -> "RouteRecord":
        """Returns what such a converter is given: the tuned model if it was kept, and else the plain one."""
        if self.tuned:
            return RouteRecord(paths.TUNED, paths.RANGES, self.tuned)
        return RouteRecord(paths.MODEL, None, self.plain)


@dataclass(frozen=True)
class Port:
    """An input or output of `model.onnx`."""

    name: str
    shape: tuple[int | str | None, ...]
    layout: Layout | None
    # What the board lists: the shape reversed, or on a VIM4 the shape in model.tflite. None if an axis is free.
    sizes_of_dim: tuple[int, ...] | None
    dtype: str = "float32"
    encoding: Encoding | None = None  # in the simulation; None where there is none, or it stays float


@dataclass(frozen=True)
class Check:
    says: str
    passed: bool
    difference: float | None = None  # the largest, as a share of the values' magnitude
    tolerance: float | None = None


@dataclass(frozen=True)
class Change:
    """A constant or attribute that meets an axis whose length changed."""

    node: str
    what: str
    rule: str  # what rebuilt it, or shows it harmless
    before: str
    after: str  # equal to `before` where it is harmless


@dataclass(frozen=True)
class StageRecord:
    name: str
    claim: Literal["same", "resized", "edited", "unchanged"]
    checks: tuple[Check, ...]
    notes: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    file: str | None = None


@dataclass(frozen=True)
class CalibrationRecord:
    sources: dict[str, str]  # each line of dataset.txt, and the name of the picture that it was made from
    unseen: tuple[str, ...] = ()  # the pictures that were held back to measure accuracy
    notes: tuple[str, ...] = ()
    unseen_scenes: int = 0  # the scenes among those that calibration did not see; older folders lack it
    unseen_of_known_scenes: int = 0  # the held-back pictures that end a scene which calibration saw


@dataclass(frozen=True)
class KsnnRecord:
    """KSNN's own model and calibration pictures, in ksnn/."""

    pictures: tuple[str, ...]  # the lines of its dataset.txt
    encodings: dict[str, Encoding]  # of the input and outputs, as its converter will choose them


@dataclass(frozen=True)
class RouteRecord:
    """Says what one route converts, by paths within the folder, and how that scored."""

    model: str
    ranges: str | None  # None where the converter finds them itself, or the model holds them
    score: Score


@dataclass(frozen=True)
class MesaShare:
    """What Mesa's open driver would run of `model.tflite` on the NPU, by its rules."""

    operators: int
    multiply_adds: float  # as a share
    parts: int  # between which the CPU takes over
    left: dict[str, int]  # to the CPU, by operator
    doubtful: int  # operators that it accepts, and may compute wrongly


@dataclass(frozen=True)
class TfliteRecord:
    operators: int
    mesa: MesaShare | None  # None for an NPU that Mesa does not drive
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class BeforeNms:
    """Where `tail.onnx` holds NMS: its tensors with all the candidates, and the task and form that read them."""

    task: str
    tensors: tuple[str, ...]
    form: dict[str, Any]


def _with_keys(value: Any) -> Any:
    """Turns named tuples into dictionaries, since JSON would otherwise list their values without the names."""
    return (
        {key: _with_keys(item) for key, item in value._asdict().items()}
        if hasattr(value, "_asdict")
        else value
    )


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: int = FORMAT
    versions: dict[str, str] = field(default_factory=dict)  # of prep and its libraries
    source: dict[str, str] = field(default_factory=dict)  # the original model's `name` and `sha256`
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    stages: tuple[StageRecord, ...] = ()
    preprocessing: Annotated[Preprocessing, PlainSerializer(_with_keys)] | None = None
    task: str | None = None
    output_form: dict[str, Any] | None = None  # the fields of the task's form; older folders lack it
    before_nms: BeforeNms | None = None
    names: tuple[str, ...] = ()  # by class number
    target: Target | None = None
    calibration: CalibrationRecord | None = None
    accuracy: Accuracy | None = None
    routes: dict[str, RouteRecord] = field(
        default_factory=dict
    )  # those that were written, the recommended first
    route_obstacles: dict[str, str] = field(default_factory=dict)  # why each of the others cannot work
    ksnn: KsnnRecord | None = None  # None where KSNN has no model of its own
    tflite: TfliteRecord | None = None  # None where there is no model.tflite
    speed: Speed | None = None  # of what the scripts convert; older folders lack it
    verdict: RunVerdict | None = None  # older folders lack it
    failure: str | None = None  # why a gate of [target] failed; only in a `.failed` folder
    doubts: tuple[str, ...] = ()  # guesses that could make the results wrong; each is a warning too
    warnings: tuple[str, ...] = ()
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of every other file that the run wrote

    @property
    def score(self) -> Score | None:
        """Returns the recommended route's score, by which the run is judged."""
        if self.routes:
            return next(iter(self.routes.values())).score
        return self.accuracy.delivered if self.accuracy else None

    @property
    def int16(self) -> bool | tuple[str, ...]:
        """Returns True if every layer runs in int16, and otherwise those that do."""
        if self.target and self.target.quantization == "int16":
            return True
        return self.accuracy.int16_layers if self.accuracy and self.accuracy.is_hybrid else ()

    @property
    def number_format(self) -> str:
        """Returns words such as "uint8" or "uint8 with 12 layers in int16"."""
        name = self.target.quantization if self.target else ""
        count = len(self.int16) if isinstance(self.int16, tuple) else 0
        return f"{name} with {count} layer{'s' * (count != 1)} in int16" if count else name

    @property
    def lost_accuracy(self) -> str | None:
        """Returns the loud warning, if quantization costs enough for one. `verdict.py` decides that."""
        return next((warning for warning in self.warnings if warning.startswith(LOST)), None)

    def warned(self, warnings: Iterable[str]) -> "Manifest":
        return replace(self, warnings=(*self.warnings, *warnings))

    def doubted(self, doubts: Sequence[str]) -> "Manifest":
        return replace(self.warned(doubts), doubts=(*self.doubts, *doubts))

    def to_json(self) -> str:
        return _ADAPTER.dump_json(self, indent=2).decode() + "\n"


_ADAPTER = TypeAdapter(Manifest)


def read_manifest(folder: Path) -> Manifest:
    """Reads the manifest as it is stored. `stored/older.py` adds what an older one lacks."""
    path = folder / paths.MANIFEST
    if not path.is_file():
        raise Refused(f"{quoted(folder)} holds no {paths.MANIFEST}; give the folder that `prep run` wrote")
    try:
        document = json.loads(path.read_bytes())
        version = document.get("format") if isinstance(document, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise Refused(f"{quoted(path)} has format {version} and this prep reads {FORMAT}; upgrade prep")
        if version == FORMAT:
            return _ADAPTER.validate_python(document)
    except (ValueError, ValidationError, RecursionError):
        pass
    raise Refused(f"{quoted(path)} is damaged or not prep's; {AGAIN}")
