"""The command line."""

import argparse
from types import ModuleType

from . import boxes, check, drawing, media


def parse(model: ModuleType) -> argparse.Namespace:
    parser = _parser(model)
    options, others = parser.parse_known_args()
    if others and options.file is None and not others[0].startswith("-"):  # FILE came after an option
        options.file = others.pop(0)
    if others:
        parser.error("unrecognized arguments: " + " ".join(others))
    options.is_tflite = options.nb.lower().endswith(".tflite")
    if options.delegate and not options.is_tflite:
        parser.error("--delegate is for a .tflite")
    if options.library and options.is_tflite:
        parser.error("--library is for a .nb; a .tflite takes --delegate")
    for name in ("score", "iou"):
        if not 0 <= getattr(options, name) <= 1:
            parser.error(f"--{name}: give a number from 0 to 1")
    for flag, count in (("--repeat", options.repeat), ("--max-results", options.max_results)):
        if count is not None and count < 1:
            parser.error(f"{flag}: give 1 or more")
    if options.labels and model.DECODE != "labels":
        parser.error("--labels: this model does not segment")
    if options.check:
        if model.ALLOWANCES is None:
            parser.error("--check: this model was prepared without [calibration], so it has no input0.bin")
        options.file = options.file or check.find_input0()
        if not options.file.endswith(".bin"):
            parser.error("--check runs input0.bin, and takes no picture")
    if options.file is None:
        parser.error("give a picture, a video, a camera or --check")
    for name in ("dump", "labels", "repeat"):
        if getattr(options, name) and media.is_stream(options.file):
            parser.error(f"--{name} takes one picture, and not a video or a camera")
    if options.save is not None:
        if model.DECODE not in drawing.PAINTERS:
            parser.error("--save: this model gives nothing to draw")
        try:
            options.save = media.saved_path(options.file, options.save)
        except ValueError as error:
            parser.error(f"--save: {error}")
    return options


def _parser(model: ModuleType) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Runs the model, and prints what it finds.")
    add = parser.add_argument
    add("nb", metavar="MODEL", help="the .nb, or model.tflite")
    add(
        "file",
        metavar="FILE",
        nargs="?",
        help="a picture, a video, a camera (0 or /dev/video0), or input0.bin",
    )
    checking = parser.add_mutually_exclusive_group()
    checking.add_argument(
        "--check",
        action="store_true",
        help="run input0.bin, and say whether the outputs are the expected ones",
    )
    checking.add_argument(
        "--no-check",
        action="store_true",
        help="do not check a delegate on input0.bin as the model is opened",
    )
    add("--library", help="the .so that KSNN's converter wrote; libnn_MODEL.so beside MODEL.nb")
    add(
        "--delegate",
        metavar="LIB",
        help="the library that runs a .tflite on the NPU, or none; libvx_delegate.so on a board",
    )
    add("--dump", metavar="FOLDER", help="write the NPU's outputs there, for `prep board compare`")
    add(
        "--score",
        type=float,
        default=model.LEAST_SCORE,
        help="the least score of a box or a region, from 0 to 1",
    )
    add(
        "--iou",
        type=float,
        default=model.NMS_OVERLAP,
        help="the most that NMS lets two boxes of a class overlap, from 0 to 1",
    )
    add(
        "--max-results",
        type=int,
        metavar="N",
        default=boxes.MOST_DETECTIONS,
        help="the most boxes or regions that a picture gives",
    )
    add("--labels", metavar="FILE.pgm", help="write a segmentation's class of each pixel there")
    add(
        "--save",
        metavar="PATH",
        help="draw the results into this picture or video, or into one in this folder",
    )
    add("--repeat", type=int, metavar="N", help="run N more times, and print the mean time of each step")
    return parser
