import numpy as np
import pytest

from pipeline.errors import CheckFailed, Refused
from pipeline.quantize.steps import quantize
from pipeline.targets import absorb
from pipeline.targets.chips import A311D
from tests.quantize.nets import everything, kernel, net, pictures, quantized


@pytest.mark.parametrize("tune", [False, True])
def test_a_fault_in_merging_a_batch_norm_is_caught(monkeypatch, tune):
    right = absorb.gain_and_offset

    def wrong(*arguments):
        gain, offset = right(*arguments)
        return 1.1 * gain, offset

    monkeypatch.setattr(absorb, "gain_and_offset", wrong)
    with pytest.raises(CheckFailed, match=r"merged layers into Convs .* differs by"):
        quantized(everything(), tune=tune, pixels=True)


def with_black_pictures(places):
    """An embedding of length 1, which a black picture has none of. The last two pictures are unseen."""
    model = net(
        """g (float[1,3,8,12] x) => (float[1,4] y) {
            a = Conv(x, w) b = GlobalAveragePool(a) c = Flatten(b) length = ReduceL2<axes=[1]>(c) y = Div(c, length)
        }""",
        w=kernel(4, 3, 1, 1),
    )
    given = [np.zeros_like(one) if at in places else one for at, one in enumerate(pictures(model, 6))]
    quantize(
        model,
        chip=A311D,
        quantization="uint8",
        calibration=given[:4],
        unseen=given[4:],
        names=[f"{at}.png" for at in range(6)],
        decoder=None,
        tune=False,
        pixel_input=False,
    )


@pytest.mark.parametrize(
    ("places", "named"), [([2], '"2.png"'), ([5], '"5.png"'), ([0, 4], '"0.png" and "4.png"')]
)
def test_a_picture_that_gives_nan_is_named(places, named):
    with pytest.raises(Refused, match=f'calibration.images: tensor "y" .* on {named}, though'):
        with_black_pictures(places)


def test_nan_on_every_picture_points_at_the_preprocessing():
    with pytest.raises(Refused, match=r"check \[preprocess\]"):
        with_black_pictures(range(6))
