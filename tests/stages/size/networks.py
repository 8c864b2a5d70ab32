"""Small networks, each with one kind of baked size."""

import numpy as np

from tests.stages.size.nets import cells


def at_opset(opset):
    def mark(network):
        network.opset = opset
        return network

    return mark


def flat_grid(net):
    n, _, h, w = net.shape(y := net.conv("x", 2, stride=2))
    return net("Add", net("Reshape", y, [n, 2, -1]), cells(h, w).reshape(-1, 2).T[None])


def open_channels(net):
    n, _, h, w = net.shape(y := net.conv("x", 64, 9, 8))
    return net("Reshape", y, [n, -1, h * w])


def yolov5(net):
    rows = []
    for level, stride in net.levels():
        n, _, h, w = net.shape(level)
        y = net("Transpose", net("Reshape", net.conv(level, 18, 1), [n, 3, 6, h, w]), perm=[0, 1, 3, 4, 2])
        xy, wh, rest = net("Split", net("Sigmoid", y), axis=4, split=[2, 2, 2], outputs=3)
        xy = net("Mul", net("Add", xy, np.broadcast_to(cells(h, w) - 0.5, (1, 3, h, w, 2))), float(stride))
        wh = net(
            "Mul", wh, np.broadcast_to(np.arange(1.0, 7).reshape(1, 3, 1, 1, 2) * stride, (1, 3, h, w, 2))
        )
        rows.append(net("Reshape", net("Concat", xy, wh, rest, axis=4), [n, 3 * h * w, 6]))
    return net("Concat", *rows, axis=1)


def yolov8(net):
    levels = net.levels()
    n = net.shape("x")[0]
    y = net("Concat", *(net("Reshape", net.conv(level, 19, 1), [n, 19, -1]) for level, _ in levels), axis=2)
    count = net.shape(y)[2]
    points = np.concatenate([cells(*net.shape(level)[2:]).reshape(-1, 2) + 0.5 for level, _ in levels]).T[
        None
    ]
    strides = np.concatenate([np.full(np.prod(net.shape(level)[2:]), float(s)) for level, s in levels])[None]
    bins, scores = net("Split", y, axis=1, split=[16, 3], outputs=2)
    bins = net("Transpose", net("Reshape", bins, [n, 4, 4, count]), perm=[0, 2, 1, 3])
    reach = net("Reshape", net("Conv", net("Relu", bins), np.arange(4.0).reshape(1, 4, 1, 1)), [n, 4, count])
    low = net("Sub", points, net("Slice", reach, [0], [2], [1]))
    high = net("Add", points, net("Slice", reach, [2], [4], [1]))
    centre = net("Div", net("Add", low, high), 2.0)
    boxes = net("Mul", net("Concat", centre, net("Sub", high, low), axis=1), strides)
    return net("Concat", boxes, net("Sigmoid", scores), axis=1)


def boxes_in_shares(net):
    height, width = net.shape("x")[2:]
    boxes = net("Slice", yolov8(net), [0], [4], [1])
    return net("Div", boxes, np.array([width, height] * 2, float).reshape(1, 4, 1))


def _ssd(net):
    n, _, height, width = net.shape("x")
    levels = net.levels()
    flats = [
        net("Flatten", net("Transpose", net.conv(level, 8, 1), perm=[0, 2, 3, 1])) for level, _ in levels
    ]
    priors = [
        [
            (x + 0.5) * stride / width,
            (y + 0.5) * stride / height,
            side * stride / width,
            side * stride / height,
        ]
        for level, stride in levels
        for x, y in cells(*net.shape(level)[2:]).reshape(-1, 2)
        for side in (1.5, 5)
    ]
    return net("Reshape", net("Concat", *flats, axis=1), [n, -1, 4]), np.array(priors)


def ssd(net):
    offsets, priors = _ssd(net)
    offsets = net("Mul", offsets, np.tile([0.1, 0.1, 0.2, 0.2], (len(priors), 1)))
    centres = net("Add", net("Mul", net("Slice", offsets, [0], [2], [2]), priors[:, 2:]), priors[:, :2])
    return [centres, net("Mul", net("Exp", net("Slice", offsets, [2], [4], [2])), priors[:, 2:])]


def priors_as_output(net):
    offsets, priors = _ssd(net)
    return [offsets, net("Identity", priors)]


def best_cells(net):
    n, _, h, w = net.shape(y := net.conv("x", 1, stride=2))
    _, best = net("TopK", net("Reshape", y, [n, h * w]), [5], outputs=2)
    return [net("Div", best, w), net("Mod", best, w), net("Gather", cells(h, w).reshape(-1, 2) * 2, best)]


def channel_shuffle(net):
    n, c, h, w = net.shape(y := net.conv("x", 16, stride=4))
    y = net("Transpose", net("Reshape", y, [n, 2, c // 2, h, w]), perm=[0, 2, 1, 3, 4])
    return net.conv(net("Reshape", y, [n, -1, h, w]), 2)


def batch_shuffle(net):
    n, c, h, w = net.shape(y := net.conv("x", 8, stride=4))
    y = net("Transpose", net("Reshape", y, [n * c // 2, 2, h * w]), perm=[1, 0, 2])
    return net("Gather", net("Reshape", y, [2, -1, c // 2, h, w]), 1)


def pixel_shuffle(net):
    n, _, h, w = net.shape(y := net.conv("x", 8, stride=4))
    y = net("Transpose", net("Reshape", y, [n, 2, 2, 2, h, w]), perm=[0, 1, 4, 2, 5, 3])
    return net("Add", net("Reshape", y, [n, 2, 2 * h, 2 * w]), cells(2 * h, 2 * w).transpose(2, 0, 1))


def space_to_depth(net):
    n, c, h, w = net.shape("x")
    y = net("Transpose", net("Reshape", "x", [n, c, h // 2, 2, w // 2, 2]), perm=[0, 1, 3, 5, 2, 4])
    return net("DepthToSpace", net("Reshape", y, [n, 4 * c, h // 2, w // 2]), blocksize=2)


def squeeze_excite(net):
    n, c, h, w = net.shape(y := net.conv("x", 8, stride=4))
    gate = net("Gemm", net("Reshape", net("AveragePool", y, kernel_shape=[h, w]), [n, c]), net.learned(c, c))
    return net("Mul", y, net("Expand", net("Reshape", gate, [n, c, 1, 1]), [n, c, h, w]))


def mean_by_hand(net):
    h, w = net.shape(y := net.conv("x", 4, stride=4))[2:]
    return net("Div", net("ReduceSum", y, axes=[2, 3]), float(h * w))


def pyramid_pool(net):
    h, w = net.shape(y := net.conv("x", 2, stride=2))[2:]
    pools = [
        net("AveragePool", y, kernel_shape=[h // k, w // k], strides=[h // k, w // k]) for k in (1, 2, 4)
    ]
    return net("Concat", y, *(net.resize_to(pooled, [h, w], "linear") for pooled in pools), axis=1)


def feature_pyramid(net):
    (fine, _), (middle, _), (coarse, _) = net.levels()
    middle = net("Add", middle, net.resize_to(coarse, net.shape(middle)[2:]))
    fine = net("Add", fine, net.resize_to(middle, net.shape(fine)[2:]))
    return net.resize_to(fine, net.shape("x")[2:], "linear")


@at_opset(9)
def old_upsample(net):
    h, w = net.shape(y := net.conv("x", 2, stride=4))[2:]
    pooled = net("AveragePool", y, kernel_shape=[h, w], strides=[h, w])
    y = net("Add", y, net("Upsample", pooled, [1.0, 1, h, w]))
    return net("Slice", net("Upsample", y, [1.0, 1, 2, 2]), starts=[1], ends=[2 * h - 1], axes=[2])


def same_in_conv(net):
    y = "x"
    for kernel in (3, 5, 3):
        y = net.conv(y, 2, kernel, 2, net.same_pads(y, kernel, 2))
    return y


def same_in_pad(net):
    y = "x"
    for kernel in (3, 5):
        top, left, bottom, right = net.same_pads(y, kernel, 2)
        y = net.conv(net("Pad", y, [0, 0, top, left, 0, 0, bottom, right]), 2, kernel, 2, [0] * 4)
    return y


def focus(net):
    h, w = net.shape("x")[2:]
    return net(
        "Concat", *(net("Slice", "x", [a, b], [h, w], [2, 3], [2, 2]) for a in (0, 1) for b in (0, 1)), axis=1
    )


@at_opset(18)
def levels_parted_again(net):
    levels = [level for level, _ in net.levels()]
    y = net("Concat", *(net("Reshape", level, [0, 4, -1]) for level in levels), axis=2)
    counts = [int(np.prod(net.shape(level)[2:])) for level in levels]
    parts = net("Split", net("Softmax", y, axis=2), counts, axis=2, outputs=3)
    return [
        net("Reshape", part, net.shape(level), allowzero=1) for part, level in zip(parts, levels, strict=True)
    ]


def middle_level(net):
    levels = [level for level, _ in net.levels()]
    y = net("Concat", *(net("Reshape", level, [0, 4, -1]) for level in levels), axis=2)
    first, second, _ = (int(np.prod(net.shape(level)[2:])) for level in levels)
    return net("Slice", y, [first], [first + second], [2])


def transposed_and_cropped(net):
    h, w = net.shape(skip := net.conv("x", 2))[2:]
    y = net("ConvTranspose", net.conv(skip, 2, stride=2), net.learned(2, 2, 3, 3), strides=[2, 2])
    return net("Add", skip, net("Slice", y, [0, 0], [h, w], [2, 3]))


def stated_output_shape(net):
    sides = net.shape(skip := net.conv("x", 2))[2:]
    y = net.conv(skip, 2, stride=2)
    return net(
        "Add", skip, net("ConvTranspose", y, net.learned(2, 2, 3, 3), strides=[2, 2], output_shape=sides)
    )


def coordinate_channels(net):
    n, _, h, w = net.shape(y := net.conv("x", 2, stride=2))
    ramps = np.stack(np.meshgrid(np.linspace(-1, 1, w), np.linspace(0, 1, h)))
    return net.conv(net("Concat", y, np.broadcast_to(ramps, (n, 2, h, w)), axis=1), 2)


def attention(net):
    n, c, h, w = net.shape(y := net.conv("x", 8, 9, 8))
    y = net("Reshape", y, [n, 2, 4, h * w])
    weights = net("MatMul", net("Transpose", y, perm=[0, 1, 3, 2]), y)
    return net("Reshape", net("MatMul", y, net("Softmax", weights, axis=3)), [n, c, h, w])


def text_line(net):
    y = net("Transpose", net("ReduceMean", net.conv("x", 4, stride=2), axes=[2], keepdims=0), perm=[2, 0, 1])
    steps, n, _ = net.shape(y)
    y = net("LSTM", y, net.learned(1, 8, 4), net.learned(1, 8, 2), "", "", np.zeros((1, n, 2)), hidden_size=2)
    return net("Reshape", y, [steps, n, 2])


# Those whose height and width can be freed, and those that hold a grid or a count made for one size.
FREEABLE = [
    open_channels,
    channel_shuffle,
    batch_shuffle,
    space_to_depth,
    squeeze_excite,
    feature_pyramid,
    same_in_conv,
    focus,
    levels_parted_again,
    attention,
    text_line,
]
BOUND = [
    flat_grid,
    yolov5,
    yolov8,
    boxes_in_shares,
    ssd,
    priors_as_output,
    best_cells,
    pixel_shuffle,
    mean_by_hand,
    pyramid_pool,
    old_upsample,
    same_in_pad,
    middle_level,
    transposed_and_cropped,
    stated_output_shape,
    coordinate_channels,
]
