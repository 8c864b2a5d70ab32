"""What holds between keys: combinations that are refused, and those that are probably a mistake."""

from collections.abc import Iterator

from pipeline.config.schema import Config, OutputsSection, PreprocessSection, TargetSection
from pipeline.errors import listed, nearest, quoted
from pipeline.targets.boards import BOARDS, without_times
from pipeline.tasks import TASKS
from pipeline.tasks.kept_classes import can_keep_classes

_GUESSABLE = [
    *(f"preprocess.{name}" for name in PreprocessSection.model_fields),
    *(f"outputs.{name}" for name in OutputsSection.model_fields),
]


def conflicts(config: Config) -> Iterator[str]:
    if preprocess := config.preprocess:
        for key, values in (("mean", preprocess.mean), ("std", preprocess.std)):
            if len(values) not in (1, preprocess.channels):
                wanted = "one number" if preprocess.channels == 1 else "one number or three"
                yield f"preprocess.{key}: {len(values)} values for {preprocess.color}; give {wanted}"
    elif config.calibration:
        yield (
            "calibration: the pictures must be prepared as in training; add [preprocess] with at least `color`"
        )
    yield from _output_conflicts(config.outputs)
    for key in config.guessed:
        if key not in _GUESSABLE:
            yield f"guessed.{key}: [guessed] lists keys of [preprocess] and [outputs]; {nearest(key, _GUESSABLE)}"
    if not (target := config.target):
        return
    yield from _board_conflicts(target)
    for key in ("height", "width", "batch"):
        if isinstance(getattr(config.input, key, None), str):
            yield f"input.{key}: the NPU runs fixed sizes only; give a number, or remove [target]"
    if target.silu_to_relu and not (config.calibration and target.tune):
        yield "target.silu_to_relu: it is a step of tuning, so it needs [calibration], and no target.tune = false"
    if target.int16_layers and target.quantization == "int16":
        yield 'target.int16_layers: with quantization = "int16" every layer is in int16; remove one of the two'
    elif target.int16_layers and not config.calibration:
        yield "target.int16_layers: nothing is quantized without pictures; add [calibration], or remove the key"
    is_measured = config.calibration and (config.outputs.task or config.outputs.scorer)
    if target.min_agreement is not None and not is_measured:
        yield "target.min_agreement: measuring it needs [calibration] and outputs.task; add them, or remove it"


def _board_conflicts(target: TargetSection) -> Iterator[str]:
    board = BOARDS[target.board]
    chip, named = board.chip, f"{board.called.split()[0]} {target.board}"  # as in "a vim3l"
    if target.quantization not in chip.quantizations:
        choices = " or ".join(chip.quantizations)
        yield f"target.quantization: {named} has no {target.quantization} on any of its routes; use {choices}"
    if target.int16_layers and "int16" not in chip.quantizations:
        yield f"target.int16_layers: {named} has no int16 on any of its routes; remove the key"
    for name in target.routes or ():
        if name not in board.routes:
            yield f"target.routes: {named} has no route {quoted(name)}; {nearest(name, board.routes)}"
    if target.min_fps and not chip.has_times:
        yield f"target.min_fps: {without_times(target.board)}; remove the key, and time the model on the board"
    if target.silu_to_relu and not chip.timing:
        yield f"target.silu_to_relu: {without_times(target.board)}, so it cannot weigh this trade; remove the key"


def _output_conflicts(outputs: OutputsSection) -> Iterator[str]:
    if outputs.scorer and outputs.task:
        yield "outputs.scorer: it is for a model that no task fits; remove it, or remove outputs.task"
    if outputs.classes and not (outputs.task and can_keep_classes(TASKS[outputs.task])):
        finding = (
            f"the task {quoted(outputs.task)} has no classes to choose from"
            if outputs.task
            else "no task is set"
        )
        yield f"outputs.classes: {finding}; remove the key, or set outputs.task to a detector, classifier or segmenter"
    for key in outputs.task_keys:
        if outputs.task not in (tasks := [name for name, task in TASKS.items() if key in task.keys]):
            yield f"outputs.{key}: it is for task = {listed(list(map(quoted, tasks)), 'or')}; set that, or remove it"


def idle_keys(config: Config) -> Iterator[str]:
    if config.outputs.names and not (config.outputs.task and TASKS[config.outputs.task].has_classes):
        yield "outputs.names has no effect without an outputs.task that has classes."
    if config.outputs.scorer and not (config.calibration and config.target):
        yield "outputs.scorer has no effect without [calibration] and [target]."
    if config.target and config.target.tune is True and not config.calibration:
        yield "target.tune has no effect without [calibration]."
    if config.target and config.target.routes and not config.calibration:
        yield "target.routes has no effect without [calibration]."
    if (
        (target := config.target)
        and "speed" in target.model_fields_set
        and not BOARDS[target.board].chip.timing
    ):
        yield f"target.speed has no effect for {BOARDS[target.board].called}, which has no speed rules."
    if not (preprocess := config.preprocess):
        if config.camera and config.camera.color:
            yield "camera.color has no effect without [preprocess], which says what order the network wants."
        return
    given = preprocess.model_fields_set
    if "pad" in given and not preprocess.fit.startswith("letterbox"):
        yield f'preprocess.pad has no effect with fit = "{preprocess.fit}".'
    if preprocess.margin and preprocess.align not in (None, "none"):
        yield "preprocess.margin has no effect with preprocess.align, whose points say how large the crop is."
    if "crop_fraction" in given and preprocess.fit != "crop":
        yield f'preprocess.crop_fraction has no effect with fit = "{preprocess.fit}".'


def doubts(config: Config) -> Iterator[str]:
    if not (preprocess := config.preprocess):
        return
    for key, values in (("mean", preprocess.mean), ("std", preprocess.std)):
        largest = max(map(abs, values))
        if preprocess.divide_by == 1 and 0 < largest < 1:
            yield (
                f"preprocess.{key} is {values}, as for pixels in 0..1, but preprocess.divide_by is 1. "
                "You probably want divide_by = 255."
            )
            return
        if preprocess.divide_by >= 127 and largest > 10:
            yield (
                f"preprocess.{key} is {values}, as for pixels in 0..255, but preprocess.divide_by is "
                f"{preprocess.divide_by:g}. You probably want divide_by = 1."
            )
            return
