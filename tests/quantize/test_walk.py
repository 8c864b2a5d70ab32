"""Fitting on all pictures in bounded memory, and on more views of few."""

import numpy as np
import pytest

from pipeline.graph.runtime import Session
from pipeline.quantize.network import Network
from pipeline.quantize.observe import observe, toolkit_ranges
from pipeline.quantize.simulate import simulation
from pipeline.quantize.tune import walk
from pipeline.quantize.tune.teacher import Teacher
from pipeline.quantize.views import Views
from tests.quantize.nets import kernel, net, pictures

HELD = 60_000


def shrinking():
    return net(
        """g (float[1,3,16,24] x) => (float[?] y) {
            a = Conv<pads=[1,1,1,1]>(x, w)  b = Relu(a)
            c = Conv<strides=[2,2]>(b, v)  d = Relu(c)  e = Conv<strides=[2,2]>(d, v)
            f = Conv(e, u)  g = Relu(f)  y = Add(g, e)
        }""",
        w=kernel(4, 3, 3, 3),
        v=kernel(4, 4, 2, 2),
        u=kernel(4, 4, 1, 1),
    )


def test_pictures_join_as_the_maps_shrink_and_get_the_values_of_a_whole_run(monkeypatch):
    monkeypatch.setattr(walk, "HELD_BYTES", HELD)
    network = Network(shrinking())
    seen = pictures(network.model, 20)
    ranges = toolkit_ranges(network, observe(network, seen, pixel_input=False), "uint8")
    walker, counts = walk.Walk(Teacher(network), network, ranges, seen), []
    for layer in network.layers:
        walker.teach(layer)
        counts.append(len(walker.floats))
        assert sum(x.nbytes for held in (*walker.floats, *walker.rounded) for x in held.values()) <= HELD
        if layer.name != "y":
            walker.follow(layer)
    assert (counts[0], counts[-1]) == (2, 20)
    exact, rounded = Session(network.model), Session(simulation(network, ranges))
    for picture, floats, levels in zip(seen, walker.floats, walker.rounded, strict=True):
        np.testing.assert_allclose(floats["y"], exact({"x": picture})["y"], atol=1e-5)
        got = ranges.encoding("y").rounded(levels["g"] + levels["e"])
        assert np.abs(got - rounded({"x": picture})["y"]).mean() < 0.05 * ranges.encoding("y").scale


@pytest.mark.parametrize(("shape", "width"), [((1, 3, 16, 24), 3), ((1, 16, 24, 3), 2), ((1, 1, 16, 24), 3)])
def test_views_are_the_pictures_then_their_mirror_images_then_others(shape, width):
    given = list(np.random.default_rng(0).integers(0, 256, (3, *shape)).astype(np.float32))
    views = list(Views(given, 12))
    assert {one.tobytes() for one in views[:3]} == {one.tobytes() for one in given}
    np.testing.assert_array_equal(views[3:6], [np.flip(one, width) for one in views[:3]])
    assert len({one.tobytes() for one in views}) == 12
    assert all(one.shape == shape and np.array_equal(one, np.uint8(one)) for one in views)
