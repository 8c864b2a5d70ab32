"""The keys that `prep init` writes, each with its reason. What the file does not show is marked as a guess."""

from collections.abc import Mapping, Sequence

import onnx

from pipeline.config.template import Entry, Table
from pipeline.errors import listed
from pipeline.graph.ports import ImageInput, axes_of
from pipeline.portable.fit import Size
from pipeline.targets.boards import BOARDS
from pipeline.tasks import TASKS
from pipeline.tasks.stated import Stated, stated_in
from pipeline.tasks.task import Setting

CAMERA = Table(
    "camera",
    "what the board supplies; without this, RGB at the network's size",
    [Entry("height", 540), Entry("width", 960), Entry("color", "rgb")],
    on=False,
)


def size_keys(model: onnx.ModelProto, image: ImageInput, size: Size, asked: Mapping[str, int]) -> list[Entry]:
    """`model` is as exported."""
    axes, stated = axes_of(model, image), stated_in(model).size

    def key(name: str, length: int) -> Entry:
        if name in asked:
            return Entry(name, length, "as asked")
        if axes[name[0]] == length:
            return Entry(name, length, "as exported; another number rebuilds what depends on it", on=False)
        if isinstance(axes[name[0]], int):
            return Entry(name, length, f"it was exported at {axes[name[0]]}, which is too small", guess=True)
        if stated and getattr(stated, name) == length:
            return Entry(name, length, "the file states it; the model also takes others")
        return Entry(name, length, "the model leaves it free, and the NPU needs a number", guess=True)

    keys = [key("height", size.height), key("width", size.width)]
    return keys if axes["n"] == 1 else [*keys, Entry("batch", 1, "one picture at a time")]


def outputs_table(task: str | None, stated: Stated, own_keys: Mapping[str, Setting], *, asked: bool) -> Table:
    """`own_keys` are those that only this task reads."""
    if not task:
        first = Entry("task", "classify", f"none was recognised: {listed(list(TASKS), 'or')}", on=False)
    elif task == stated.task and stated.is_whole:
        first = Entry("task", task, "the file states it")
    elif asked:
        first = Entry("task", task, "the decoder and the measure of accuracy")
    else:
        source = (
            "one entry of the file's metadata" if task == stated.task else "the outputs' shapes and values"
        )
        first = Entry("task", task, f"from {source}", guess=True)
    keys = [
        first,
        Entry(
            "cut",
            "fast",
            "keeps from the NPU what 8 bits would ruin, and slow last layers; they become tail.onnx",
        ),
    ]
    keys += [
        Entry(key, value, "from the outputs' shapes and values", guess=True)
        for key, value in own_keys.items()
    ]
    if task and TASKS[task].has_classes and not stated.names:
        what = "characters" if TASKS[task].reads_characters else "class names"
        keys.append(
            Entry(
                "names",
                "names.txt",
                f"the file states no {what}: a list, or a file with one a line",
                on=False,
            )
        )
    facts = stated_facts(stated)
    return Table("outputs", f"the file states {listed(facts)}" if facts else "", keys)


def guessed_table(tables: Sequence[Table]) -> Table:
    """Lists the guesses that could make the results wrong. A size is a choice, and the run tests a layout itself."""
    keys = [
        Entry(f"{table.name}.{key.name}", key.value)
        for table in tables
        for key in table.keys
        if table.on and key.guess and table.name in ("preprocess", "outputs")
    ]
    why = "`prep run` doubts each that the pictures do not settle. If you know one is right, delete its line"
    return Table("guessed", why, keys, on=bool(keys))


def stated_facts(stated: Stated) -> list[str]:
    """Those that need no key."""
    count, what = len(stated.names), "character" if stated.task == "text" else "class name"
    return [
        *([f"{count} {what}{'s' * (count != 1)}"] if count else []),
        *([f"{stated.keypoints[0]} keypoints"] if stated.keypoints else []),
        *(["a head that needs no NMS"] if stated.end_to_end else []),
    ]


def calibration_table(images: str | None) -> Table:
    why = "pictures like those that the camera will see" + (
        "" if images else "; the toolkit's scripts need them"
    )
    keys = [
        Entry("images", images or "pictures", "a folder, a list file or a video"),
        Entry("count", 100, "at most", on=False),
    ]
    return Table("calibration", why, keys, on=bool(images))


def target_table(model: onnx.ModelProto, image: ImageInput, board: str) -> Table:
    alone = len(model.graph.input) == 1
    why = "" if alone else "off, since the NPU's scripts take a model whose only input is the image"
    usual, *others = BOARDS[board].chip.quantizations
    keys = [
        Entry("board", board, "or " + ", ".join(name for name in BOARDS if name != board)),
        Entry(
            "quantization",
            usual,
            "or " + ", ".join(others) if others else "the only one for this board",
            on=False,
        ),
    ]
    return Table("target", why, keys, on=alone and isinstance(axes_of(model, image)["c"], int))
