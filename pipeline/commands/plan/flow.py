"""The steps of a plan, in order: rank the points in float, tune the finalists, and write the best one's config."""

from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from pipeline.commands import run
from pipeline.commands.plan.bench import Bench
from pipeline.commands.plan.finalists import Finals
from pipeline.commands.plan.points import Point
from pipeline.commands.plan.ranking import Ranking, rank
from pipeline.commands.plan.trades import Given
from pipeline.config.rewrite import Changes
from pipeline.config.schema import Config
from pipeline.errors import Refused, quoted
from pipeline.graph.model_file import read_model
from pipeline.output.staging import write_new_file
from pipeline.targets.boards import BOARDS, without_times


@dataclass(frozen=True)
class Plan:
    given: Given
    frames_per_second: float
    ranking: Ranking
    finalists: tuple[Point, ...]
    chosen: Point | None  # None where the rate is out of reach
    fastest: Point | None  # what the model can reach instead, if anything keeps enough accuracy

    @property
    def changes(self) -> Changes:
        """Returns the keys in which the chosen point's config differs from the given one."""
        if not self.chosen:
            return {}
        trade, config = self.chosen.trade, self.given.config()
        trade = replace(trade, size=None) if trade.size == self.ranking.given else trade
        changes = {**trade.changes, "target.min_fps": _plain(self.frames_per_second)}
        return {key: value for key, value in changes.items() if (value_of(config, key) or None) != value}


def value_of(config: Config, key: str) -> object:
    section, name = key.split(".")
    return getattr(getattr(config, section), name, None)


def plan(given: Given, frames_per_second: float, labels: Path | None) -> Plan:
    config, allowed = given.config(), 1000 / frames_per_second
    _require_plannable(config)
    original = read_model(config.model.path)
    with run.pictures_of(config) as pictures, ExitStack() as stack:
        choice = run.choice_of(config, original, pictures, stack)
        assert choice
        bench = Bench(
            given, original, choice, Path(stack.enter_context(TemporaryDirectory(prefix="prep-plan-")))
        )
        finals = Finals(bench, rank(bench, allowed, labels), allowed)
        chosen = finals.best()
        fastest = None if chosen else finals.fastest()
    if fastest and fastest.milliseconds <= allowed:  # It took less than the ranking expected.
        chosen, fastest = fastest, None
    return Plan(given, frames_per_second, finals.ranking, tuple(finals.tuned), chosen, fastest)


def require_free(output: Path, given: Given) -> None:
    """Refuses a place for the new config before the work, and not after it."""
    if output.exists() or output.is_symlink():
        finding = (
            "is the config that was given" if output.resolve() == given.path.resolve() else "exists already"
        )
        raise Refused(
            f"{quoted(output)} {finding}, and a plan changes no config; choose another name with -o"
        )
    given.text_for(output, {}, [])  # which refuses a path that a config cannot hold


def write_config(found: Plan, output: Path, heading: list[str]) -> None:
    write_new_file(output, found.given.text_for(output, found.changes, heading).encode())


def _plain(number: float) -> int | float:
    return int(number) if number.is_integer() else number


def _require_plannable(config: Config) -> None:
    needs = {
        "target": (config.target, 'a time is that of a board; add [target] with board = "vim3"'),
        "calibration": (
            config.calibration,
            "accuracy is measured on pictures; add [calibration], or give --images",
        ),
        "outputs.task": (
            config.outputs.task,
            "results of two sizes can be compared only through a task; set one",
        ),
    }
    for key, (value, why) in needs.items():
        if not value:
            raise Refused(f"a plan needs it, since {why}", key=key)
    if config.target and not BOARDS[config.target.board].chip.has_times:
        raise Refused(
            f"{without_times(config.target.board)}, so it cannot plan for a frame rate; run the config at a few "
            "input sizes, and time those on the board",
            key="target.board",
        )
