"""The cells of a detector's feature maps, found from the input's size and never taken to be square."""

from pipeline.portable.fit import Size

_STRIDES = (4, 8, 16, 32, 64, 128)
USUAL = [(8, 16, 32), (8, 16, 32, 64), (4, 8, 16, 32), (16, 32)]
# Then every run of neighbouring strides.
_PYRAMIDS = USUAL + [
    _STRIDES[first:last] for first in range(4) for last in range(first + 1, len(_STRIDES) + 1)
]


def map_size(network: Size, stride: int) -> Size:
    return Size(-(-network.height // stride), -(-network.width // stride))


def stride_of(feature_map: Size, network: Size) -> int | None:
    return next((stride for stride in _STRIDES if map_size(network, stride) == feature_map), None)


def stride_with(cells: int, network: Size) -> int | None:
    sizes = {stride: map_size(network, stride) for stride in _STRIDES}
    return next((stride for stride, size in sizes.items() if size.height * size.width == cells), None)


def strides_for(rows: int, network: Size, anchors: int = 1) -> tuple[int, ...] | None:
    """The strides whose cells, with `anchors` rows each, make up `rows` rows."""
    for strides in _PYRAMIDS:
        sizes = [map_size(network, stride) for stride in strides]
        if anchors * sum(size.height * size.width for size in sizes) == rows:
            return strides
    return None
