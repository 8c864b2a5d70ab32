"""Every config key, with its type and default. A test compares docs/config.md with this file."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    FiniteFloat,
    PlainValidator,
    TypeAdapter,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from pipeline import limits
from pipeline.errors import quoted
from pipeline.portable.crops import face_points
from pipeline.portable.fit import Fit, FitMode, Interpolation, Size
from pipeline.portable.preprocessing import Alignment, Apply, Color, Layout, Preprocessing
from pipeline.targets.boards import BoardName
from pipeline.targets.chips import Quantization
from pipeline.tasks import TASKS
from pipeline.tasks.dense.form import AnchorLayout, Background, BoxCoding, BoxUnit, ScoreFunction
from pipeline.tasks.table.form import BoxFormat, Unit
from pipeline.tasks.task import Setting


def _folded(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


def _path(value: object, info: ValidationInfo) -> Path:
    if isinstance(value, Path):  # from the command line
        return value
    if not isinstance(value, str) or not value.strip():
        raise ValueError("give a path in quotes")
    if any(char < " " for char in value):
        raise ValueError(
            f"in double quotes a backslash is an escape, which gave {quoted(value)}; use / in paths"
        )
    return (info.context or Path()) / Path(value.replace("\\", "/")).expanduser()


def _side(value: object) -> int:
    if type(value) is not int or value < 1:
        raise ValueError(f"give a whole number of at least 1 without quotes, not {value!r}")
    if value > limits.INPUT_SIDE:
        raise ValueError(f"{value} is over the limit of {limits.INPUT_SIDE}; use a smaller size")
    return value


def _length(value: object) -> int | str:
    """A string names a free axis, unless it is a number or a size that slipped into quotes."""
    return value if isinstance(value, str) and (value[:1].isalpha() or value[:1] == "_") else _side(value)


def _per_channel(value: object) -> object:
    return value if isinstance(value, list) else [value]


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _cut(value: object) -> Literal["auto", "fast"] | list[str]:
    if (word := _folded(value)) in ("auto", "fast"):
        return "auto" if word == "auto" else "fast"
    if isinstance(value, list) and value and all(isinstance(name, str) for name in value):
        return value
    raise ValueError(
        f'give "auto", "fast" or a list of tensor names such as ["head0", "head1"], not {value!r}'
    )


def _names(value: object, info: ValidationInfo) -> Path | list[str]:
    if isinstance(value, str):
        return _path(value, info)
    if isinstance(value, list) and value and all(type(name) in (str, int) for name in value):
        return list(map(str, value))
    raise ValueError('give a list such as ["cat", "dog"], or the path of a file with one name on each line')


def _classes(value: object) -> list[str | int]:
    given: list[Any] = value if isinstance(value, list) else [value]
    if given and all(isinstance(one, str) or (type(one) is int and one >= 0) for one in given):
        return given
    raise ValueError(f'give class names or numbers from 0, as in ["person", "car"] or [0, 2], not {value!r}')


def _scorer(value: object, info: ValidationInfo) -> tuple[Path, str]:
    file, _, function = value.rpartition(":") if isinstance(value, str) else ("", "", "")
    if not (file and function.strip().isidentifier()):
        raise ValueError(
            f'give a Python file and a function in it, as in "score.py:agreement", not {value!r}'
        )
    return _path(file.strip(), info), function.strip()


def _tune(value: object) -> bool | Literal["auto"]:
    if isinstance(value, bool):
        return value
    if (word := _folded(value)) in ("auto", "true", "false"):
        return "auto" if word == "auto" else word == "true"
    raise ValueError(f'give "auto", true or false, not {value!r}')


def _layers(value: object) -> Literal["auto"] | list[str]:
    if _folded(value) == "auto":
        return "auto"
    if isinstance(value, list) and all(type(name) in (str, int) for name in value):
        return list(map(str, value))
    raise ValueError(f'give "auto" or a list of layers such as ["conv1", "relu1"], not {value!r}')


def _align(value: object) -> Literal["face", "none"] | list[tuple[float, float]]:
    if (word := _folded(value)) in ("face", "none"):
        return "face" if word == "face" else "none"
    with suppress(ValidationError):
        points = TypeAdapter(list[tuple[FiniteFloat, FiniteFloat]]).validate_python(value)
        if len(set(points)) > 1:
            return points
    raise ValueError(
        f'give "face", "none", or two or more different points as in [[38, 52], [74, 52]], not {value!r}'
    )


def _undotted(table: object) -> object:
    """TOML reads an unquoted `input.1 = "images"` as a table in a table."""
    if not isinstance(table, dict):
        return table
    flat: dict[str, object] = {}
    for key, value in table.items():
        inner = _undotted(value)
        flat |= {f"{key}.{k}": v for k, v in inner.items()} if isinstance(inner, dict) else {key: value}
    return flat


AnyCase = BeforeValidator(_folded)
FilePath = Annotated[Path, PlainValidator(_path)]
Side = Annotated[int, PlainValidator(_side)]
Length = Annotated[int | str, PlainValidator(_length)]
Name = Annotated[str, Field(min_length=1)]
Positive = Annotated[float, Field(gt=0)]
_Item = TypeVar("_Item")
OneOrMore = Annotated[list[_Item] | None, BeforeValidator(_per_channel), Field(min_length=1)]
DType = Literal["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "bool"]
TaskName: TypeAlias = Literal[tuple(TASKS)]  # type: ignore[valid-type]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True, allow_inf_nan=False)


class ModelSection(Section):
    path: FilePath
    name: Name | None = None


class InputSection(Section):
    name: Name | None = None
    height: Length | None = None
    width: Length | None = None
    batch: Length | None = None
    rebuild: list[Name] = []
    keep: list[Name] = []
    layout: Annotated[Layout | None, AnyCase] = None
    constants: Annotated[dict[str, Any], BeforeValidator(_undotted)] = {}


class CameraSection(Section):
    height: Side | None = None
    width: Side | None = None
    color: Annotated[Color | None, AnyCase] = None
    layout: Annotated[Layout | None, AnyCase] = None


class PreprocessSection(Section):
    color: Annotated[Color, AnyCase]
    divide_by: Positive = 1
    mean: Annotated[list[float], BeforeValidator(_per_channel)] = [0]
    std: Annotated[list[Positive], BeforeValidator(_per_channel)] = [1]
    fit: Annotated[FitMode, AnyCase] = "stretch"
    pad: Annotated[int, Field(ge=0, le=255), BeforeValidator(_whole)] = 114
    crop_fraction: Annotated[float, Field(gt=0, le=1)] = 1
    interpolation: Annotated[Interpolation, AnyCase] = "linear"
    apply: Annotated[Apply, AnyCase] = "graph"
    align: Annotated[Literal["face", "none"] | list[tuple[float, float]] | None, PlainValidator(_align)] = (
        None
    )
    margin: Annotated[float, Field(ge=0, le=2)] | None = None

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3

    @property
    def fitting(self) -> Fit:
        pad = self.pad if self.fit.startswith("letterbox") else 0
        return Fit(self.fit, pad, self.crop_fraction if self.fit == "crop" else 1, self.interpolation)

    def _alignment(self, network: Size) -> Alignment:
        if isinstance(self.align, list):
            return tuple(self.align)
        return {"face": face_points(network), "none": (), None: None}[self.align]

    def for_network(
        self, size: Size, layout: Layout, batch: int, camera: Color | None = None
    ) -> Preprocessing:
        """Before the camera stage changes the frame. A grey network keeps its one channel unless `camera` has more."""
        return Preprocessing(
            network=size,
            color=self.color,
            divide_by=self.divide_by,
            mean=tuple(self.mean * (self.channels // len(self.mean))),
            std=tuple(self.std * (self.channels // len(self.std))),
            fit=self.fitting,
            apply=self.apply,
            frame=size,
            camera_color=camera or ("gray" if self.color == "gray" else "rgb"),
            layout=layout,
            batch=batch,
            align=self._alignment(size),
            margin=self.margin,
        )


class OutputsSection(Section):
    task: Annotated[TaskName | None, AnyCase] = None
    cut: Annotated[Literal["auto", "fast"] | list[str] | None, PlainValidator(_cut)] = None
    names: Annotated[Path | list[str] | None, PlainValidator(_names)] = None
    classes: Annotated[list[str | int] | None, PlainValidator(_classes)] = None
    scorer: Annotated[tuple[Path, str] | None, PlainValidator(_scorer)] = None
    heat: Name | None = None
    size: Name | None = None
    offset: Name | None = None
    landmarks: Name | None = None
    log_size: bool | None = None
    order: Annotated[Literal["xy", "yx"] | None, AnyCase] = None
    scores: OneOrMore[Name] = None
    objectness: OneOrMore[Name] = None
    boxes: OneOrMore[Name] = None
    keypoints: OneOrMore[Name] = None
    strides: OneOrMore[Positive] = None
    anchors_per_cell: OneOrMore[Annotated[int, Field(ge=1, le=100)]] = None
    anchor_layout: Annotated[AnchorLayout | None, AnyCase] = None
    anchors: list[list[Positive]] | None = None
    score_function: Annotated[ScoreFunction | None, AnyCase] = None
    background: Annotated[Background | None, AnyCase] = None
    box_coding: Annotated[BoxCoding | None, AnyCase] = None
    box_unit: Annotated[BoxUnit | None, AnyCase] = None
    cell_offset: Annotated[float, Field(ge=0, le=1)] | None = None
    variances: Annotated[list[Positive], Field(min_length=2, max_length=2)] | None = None
    labels: Name | None = None
    picture_index: Name | None = None
    row_count: Name | None = None
    box_format: Annotated[BoxFormat | None, AnyCase] = None
    keypoint_unit: Annotated[Unit | None, AnyCase] = None
    nms: bool | None = None

    @property
    def task_keys(self) -> dict[str, Setting]:
        """Those that are set, of the keys that only some tasks read."""
        keys = dict.fromkeys(key for task in TASKS.values() for key in task.keys)
        return {key: getattr(self, key) for key in keys if getattr(self, key) is not None}


class EditSection(Section):
    constant: Name | None = None
    node: Name | None = None
    attribute: Name | None = None
    value: Any = None
    file: FilePath | None = None
    dtype: Annotated[DType | None, AnyCase] = None

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        given = self.model_fields_set
        if given - {"dtype"} in ({"constant", "value"}, {"constant", "file"}):
            return self
        if given == {"node", "attribute", "value"}:
            return self
        raise ValueError(
            "give `constant` with `value` or `file` (and perhaps `dtype`), or `node`, `attribute` and `value`; "
            f"this one has {', '.join(sorted(given)) or 'nothing'}"
        )


class CalibrationSection(Section):
    images: FilePath
    count: Annotated[int, Field(ge=1, le=limits.PICTURES_USED)] = 100
    crops_by: FilePath | None = None


class TargetSection(Section):
    board: Annotated[BoardName, AnyCase]
    quantization: Annotated[Quantization, AnyCase] = "uint8"
    tune: Annotated[bool | Literal["auto"], PlainValidator(_tune)] = "auto"
    routes: Annotated[list[str], Field(min_length=1)] | None = None
    speed: bool = True
    silu_to_relu: Annotated[float, Field(ge=0, le=1)] = 0
    int16_layers: Annotated[Literal["auto"] | list[str], PlainValidator(_layers)] = []
    min_agreement: Annotated[float, Field(ge=0, le=1)] | None = None
    min_fps: Positive | None = None


class Config(Section):
    model: ModelSection
    input: InputSection | None = None
    camera: CameraSection | None = None
    preprocess: PreprocessSection | None = None
    outputs: OutputsSection = OutputsSection()
    rename: Annotated[dict[str, Name], BeforeValidator(_undotted)] = {}
    edit: list[EditSection] = []
    calibration: CalibrationSection | None = None
    target: TargetSection | None = None
    guessed: Annotated[dict[str, Any], BeforeValidator(_undotted)] = {}  # by key: what `prep init` guessed

    @property
    def guesses(self) -> dict[str, Any]:
        """The entries of [guessed] that still stand, since the config holds the value that was guessed."""

        def value_of(key: str) -> object:
            section, _, name = key.partition(".")
            return _per_channel(getattr(getattr(self, section), name, None))

        return {key: value for key, value in self.guessed.items() if value_of(key) == _per_channel(value)}

    def is_guessed(self, section: str, names: Iterable[str]) -> bool:
        """Says whether these keys, which belong together, are a guess. Changing one settles them all."""
        listed = {f"{section}.{name}" for name in names} & self.guessed.keys()
        return bool(listed) and listed <= self.guesses.keys()

    @property
    def named_files(self) -> list[Path]:
        files = [
            self.model.path,
            *(edit.file for edit in self.edit),
            self.outputs.names,
            self.outputs.scorer and self.outputs.scorer[0],
            self.calibration and self.calibration.images,
            self.calibration and self.calibration.crops_by,
        ]
        return [file for file in files if isinstance(file, Path)]
