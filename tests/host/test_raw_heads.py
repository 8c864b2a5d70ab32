"""The board's programs decode each family's raw head as prep does."""

import numpy as np
import pytest

from pipeline.tasks.decoder import decoder_for
from tests.host.bench import noise, prepare, preprocessing, write_picture
from tests.host.test_decode import FITS, PICTURE, giving
from tests.host.test_tasks import compare
from tests.support import random
from tests.tasks.raw_heads import HEADS, HEIGHT, OBJECTS, WIDTH
from tests.tasks.test_raw_heads import sampled

QUICK = ("NanoDet", "SCRFD", "YOLOv5's maps")


def set_up(folder, name):
    """Gives a picture's file. A little noise keeps the objects' scores apart, and gives every cell its own numbers."""
    head = HEADS[name]
    form = decoder_for("dense", sampled(head.outputs, head.keys)).form
    outputs = [x * (1 - 0.02 * np.tanh(abs(random(*x.shape, seed=at)))) for at, x in enumerate(head.outputs)]
    given = preprocessing(HEIGHT, WIDTH, **FITS[list(HEADS).index(name) % len(FITS)])
    assert prepare(folder, giving(outputs, given), given, "dense", form=form) == []
    return write_picture(folder / "picture.ppm", noise(PICTURE.height, PICTURE.width))


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in HEADS]
)
def test_the_programs_print_what_prep_finds(name, bench, tmp_path):
    file = set_up(tmp_path, name)
    assert len(compare(bench(), file)) == len(OBJECTS)
