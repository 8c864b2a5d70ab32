"""Decides the form of the outputs for the config's task, or refuses a task that they do not fit."""

from dataclasses import asdict

from pipeline.stages.state import State, Step
from pipeline.tasks.decoder import find_decoder


def run(state: State) -> Step:
    if not (state.config.outputs.task and state.image):
        return Step()
    network, samples = state.sampling.size(state.model, state.image), state.sampling.typical(state.model)
    decoder = find_decoder(state.config.outputs.task, state.model, network, samples)
    return Step(learned={"output_form": asdict(decoder.form)})
