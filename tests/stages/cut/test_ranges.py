import pytest

from pipeline.stages.cut.ranges import range_warnings
from tests.stages.cut import heads
from tests.stages.cut.heads import filters, verified_cut
from tests.support import build, noise_for


def warnings_of(model):
    return range_warnings(model, [noise_for(model, seed) for seed in (1, 2)])


def test_the_output_and_each_part_are_named_with_their_levels():
    (warning,) = warnings_of(heads.boxes_and_scores())
    assert warning.startswith('output "y" joins unlike ranges')
    assert '1 level to "scores" (0 to 1)' in warning
    assert '256 levels to "boxes" (0 to 640)' in warning
    assert 'outputs.cut to "auto"' in warning


def test_parts_decoded_in_place_are_named_by_column():
    (warning,) = warnings_of(heads.decoded_yolox(in_place=True))
    assert "to columns 4 to 7 (0 to 1)" in warning


@pytest.mark.parametrize("make", [heads.boxes_and_scores, heads.decoded_yolox, heads.yolov8])
def test_auto_mends_it(make):
    assert warnings_of(make())
    assert not warnings_of(verified_cut(make()).model)


@pytest.mark.parametrize("scale", [1, 0])
def test_like_ranges_and_parts_that_are_all_zero_pass(scale):
    model = build(
        "g (float[1,3,4,6] x) => (float y) { a = Conv(x, w)  b = Conv(x, v)  y = Concat<axis=1>(a, b) }",
        w=filters(4),
        v=filters(5) * scale,
    )
    assert not warnings_of(model)


def test_scores_are_alike_though_one_stride_found_nothing():
    model = build(
        """g (float[1,3,4,6] x) => (float y) {
            a = Conv(x, w)  b = Sub(a, far)  logits = Concat<axis=2>(a, b)  y = Sigmoid(logits) }""",
        w=filters(4),
        far=heads.floats(15),
    )
    assert not warnings_of(model)


def test_an_output_of_free_length_is_no_obstacle():
    assert not warnings_of(heads.with_nms())
