"""The task `dense`: a detector whose makers cut its decoding off, so that it ends in raw maps."""

from collections.abc import Sequence

import numpy as np

from pipeline.errors import Refused, listed
from pipeline.portable.decode import Names
from pipeline.tasks.dense import anchors
from pipeline.tasks.dense.decode import to_parts
from pipeline.tasks.dense.form import DenseForm
from pipeline.tasks.dense.keys import KEYS, NEEDED, ROLES, form_of, settings
from pipeline.tasks.dense.probes import probes
from pipeline.tasks.dense.readings import NANODET, readings
from pipeline.tasks.detector import detector
from pipeline.tasks.task import OutputSamples, UnfitOutputs, counted


def _find_form(sampled: OutputSamples) -> DenseForm:
    """Keys that the config leaves out come from the likeliest reading that agrees with those that it gives."""
    given = dict(sampled.keys)
    if given.keys() >= set(NEEDED):
        return form_of(
            given | ({"box_unit": "anchor"} if "anchors" in given and "box_unit" not in given else {}),
            sampled,
        )
    found = [dict(reading.keys) for group in readings(sampled) for reading in group]
    found.sort(
        key=lambda keys: (
            sum(keys.get(key) != value for key, value in given.items())
            + 9 * (("anchors" in given) > ("anchors" in keys))
        )
    )
    refusal = None
    for keys in found:
        # A config that names the scores and the boxes names all roles, or an output could get two.
        rest = {
            key: value
            for key, value in keys.items()
            if not (key in ROLES and given.keys() >= {"scores", "boxes"})
        }
        try:
            return form_of(rest | given, sampled)
        except Refused as error:
            refusal = refusal or error
    if refusal:
        raise refusal
    raise UnfitOutputs(
        "maps or rows of scores and boxes for the cells of some strides. prep found none by itself, so it needs "
        + listed([f"outputs.{key}" for key in NEEDED if key not in given])
    )


def _is_usual(sampled: OutputSamples) -> bool:
    """One map alone could be anything, so that takes pictures."""
    return len(_find_form(sampled).levels) > 1


def _class_count(form: DenseForm, outputs: Sequence[np.ndarray]) -> int:
    return len(form.classes)


def _class_names(form: DenseForm, sampled: OutputSamples) -> Names:
    """The names may include the background's."""
    names = sampled.stated.names
    return (
        names[form.classes.start : form.classes.stop]
        if len(names) == form.levels[0].scores.count
        else counted(names, len(form.classes))
    )


def _open_key(form: DenseForm, sampled: OutputSamples) -> tuple[str, str] | None:
    if form.box_unit != "anchor" or anchors.disagreement(form, sampled) <= anchors.FITS:
        return None
    return "anchors", (
        "the file does not hold its anchors, and your pictures bear out no published table, so the boxes may have "
        "wrong sizes. Write the anchors of the model's training there, as width and height in pixels."
    )


TASK = detector(
    name="dense",
    preset=NANODET,
    is_usual=_is_usual,
    form=DenseForm,
    find_form=_find_form,
    keys=KEYS,
    settings=settings,
    readings=readings,
    open_key=_open_key,
    class_names=_class_names,
    class_count=_class_count,
    to_parts=to_parts,
    probes=probes,
)
