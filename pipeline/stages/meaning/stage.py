"""Doubts the task if its results do not follow the pictures, or if it is a guess that nothing bears out."""

import json

from pipeline.config.schema import Config
from pipeline.errors import listed, quoted
from pipeline.graph.runtime import DoesNotRun
from pipeline.output.manifest import Check
from pipeline.stages.bench import bench_for
from pipeline.stages.meaning.evidence import Evidence, gather
from pipeline.stages.state import State, Step
from pipeline.tasks import TASKS
from pipeline.verify.claims import Outcome

_NAMED = 2  # of the claims that failed, or of the guesses


def run(state: State) -> Step:
    if not (task := state.config.outputs.task):
        return Step()
    evidence, bench = Evidence((), 0), bench_for(state)
    try:
        evidence = gather(bench, bench.decoder) if bench and bench.decoder else evidence
    except DoesNotRun:
        return Step(
            doubts=(f"outputs.task: {quoted(task)} is untested, as the model fails on some pictures.",)
        )
    is_borne_out = evidence.outcome == "holds" and state.task_is_testable
    doubt = _failure(state.config, evidence) if evidence.failed else None
    if not (doubt or is_borne_out):
        doubt = _open_guess(state.config, evidence)
    outcome = None
    if evidence.outcome != "untested":
        notes = (
            f"{task}, on {evidence.pictures} pictures",
            *(str(one) for one in evidence.tallies if one.cases),
        )
        check = Check("results follow moved pictures", not evidence.failed)
        outcome = Outcome(state.model, notes=notes, checks=(check,))
    return Step(outcome, {"task_is_borne_out": is_borne_out}, doubts=(doubt,) if doubt else ())


def _failure(config: Config, evidence: Evidence) -> str:
    seen = listed([f"only {tally}" for tally in evidence.failed[:_NAMED]])
    keys = f"outputs.task{', its keys' * bool(config.outputs.task_keys)} and [preprocess]"
    return (
        f"outputs.task: read as {quoted(config.outputs.task)}, the results are probably wrong: {seen}. "
        f"Check {keys}, and look at them with `prep try`."
    )


def _open_guess(config: Config, evidence: Evidence) -> str | None:
    if not (guesses := {key: value for key, value in config.guesses.items() if key.startswith("outputs.")}):
        return None
    if evidence.outcome == "holds":
        why = "other kinds of model give such outputs too"
    elif config.outputs.task and not TASKS[config.outputs.task].moves:
        why = "pictures cannot show what plain numbers mean"
    elif evidence.pictures:
        why = f"the model finds too little in {evidence.pictures} pictures to test that"
    else:
        why = "there are no pictures to test that on"
    lines = listed(
        [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in list(guesses.items())[:_NAMED]]
        + [f"{len(guesses) - _NAMED} more"] * (len(guesses) > _NAMED)
    )
    way_out = "Check the results with `prep try`; if they are right, delete that from [guessed]."
    return f"prep init guessed {lines}, and {why}. {way_out}"
