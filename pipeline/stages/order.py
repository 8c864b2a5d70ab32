"""The stages, in the one order that is right. Each is passed over unless the config asks for it."""

from collections.abc import Callable

from pipeline.stages import camera, constants, edit, fold, layout, load, pixels, preprocess, rename, task
from pipeline.stages.cache import cached
from pipeline.stages.cut import stage as cut
from pipeline.stages.lower import stage as lower
from pipeline.stages.meaning import stage as meaning
from pipeline.stages.recipe import stage as recipe
from pipeline.stages.size import stage as size
from pipeline.stages.speed import stage as speed
from pipeline.stages.state import State, Step

STAGES: dict[str, Callable[[State], Step]] = {
    "load": load.run,
    "edit": edit.run,  # first, since edits go by the original names and may mend the model
    "constants": constants.run,  # before anything counts the inputs
    "layout": layout.run,
    "pixels": pixels.run,
    "size": size.run,  # before folding, which would bake the old size in
    "fold": fold.run,
    "task": task.run,  # before the cut, while the graph still shows what its outputs are
    # Before the recipe, which trusts a family's habits only if the task is right.
    "meaning": cached(meaning.run),
    "recipe": cached(recipe.run),  # on the bare network, and before the stages that a wrong recipe could trip
    "cut": cut.run,
    "candidates": task.keep_candidates,
    "ranges": cut.warn_of_ranges,
    "preprocess": preprocess.run,
    "camera": camera.run,  # in front of the preprocessing, so that it pads with pixels
    "lower": lower.run,  # after the stages that add nodes
    "rename": rename.run,  # while every tensor that it may name is still there
    "speed": speed.run,  # on lowered forms, which are few; it lowers its own nodes
    "names": lower.warn_of_names,
}
