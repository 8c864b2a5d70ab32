"""Keeps the findings of a stage that only searches the pictures, so that a second run need not search again."""

from collections.abc import Callable
from dataclasses import dataclass

from pipeline.cache import open_cache
from pipeline.output.manifest import Check
from pipeline.stages.state import State, Step
from pipeline.tasks import TASKS
from pipeline.verify.claims import Outcome

# The key takes what it needs of these fields itself.
_NOT_PLAIN = ("config", "sampling", "with_constants", "names")


@dataclass(frozen=True)
class _Findings:
    record: tuple[tuple[str, ...], tuple[Check, ...]] | None  # the notes and checks of its outcome
    learned: dict[str, bool]
    warnings: tuple[str, ...]
    doubts: tuple[str, ...]


def cached(stage: Callable[[State], Step]) -> Callable[[State], Step]:
    """The stage must leave the model as it is, and read neither [target] nor the names of classes."""

    def search(state: State) -> _Findings:
        step = stage(state)
        record = (step.outcome.notes, step.outcome.checks) if step.outcome else None
        return _Findings(record, step.learned, step.warnings, step.doubts)

    def run(state: State) -> Step:
        if not state.sampling.pictures:
            return stage(state)
        task = TASKS.get(state.config.outputs.task or "")
        cache = open_cache().of(value for name, value in vars(state).items() if name not in _NOT_PLAIN)
        config = state.config.model_dump(exclude={"target": True, "outputs": {"names"}})
        characters = state.names if task and task.reads_characters else ()
        found = cache.get(
            _Findings, lambda: search(state), stage.__module__, config, characters, *state.sampling.pictures
        )
        outcome = found.record and Outcome(state.model, notes=found.record[0], checks=found.record[1])
        return Step(outcome, found.learned, found.warnings, found.doubts)

    return run
