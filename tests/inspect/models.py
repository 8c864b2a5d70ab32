"""Small models of the kinds that the presets and the shipped configs are for."""

from tests.stages.size.nets import export
from tests.stages.size.networks import yolov5, yolov8


def classifier(net, classes=10):
    y = net("Flatten", net("GlobalAveragePool", net("Relu", net.conv("x", 8, 5, 4))))
    return net("Gemm", y, net.learned(8, classes))


def segmenter(net):
    return net.resize_to(net.conv(net("Relu", net.conv("x", 4, stride=2)), 5), net.shape("x")[2:], "linear")


def centernet(net):
    y = net("Relu", net.conv("x", 4, 5, 4))
    return net("Concat", net("Sigmoid", net.conv(y, 6, 1)), net("Mul", net.conv(y, 4, 1), 50.0), axis=1)


def small(name):
    networks = {
        "yolov5": yolov5,
        "yolov8": yolov8,
        "classify": classifier,
        "imagenet": lambda net: classifier(net, 1000),
        "segment": segmenter,
        "centernet": centernet,
    }
    return export(networks[name], 64, 96)


def without_tuning(config):
    """The config ends with [target]."""
    config.write_text(config.read_text() + "tune = false\n")
    return config
