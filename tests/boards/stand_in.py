"""A stand-in for `adla_convert` and `stedgeai`, by the name that it is run under. Neither real program was run.

It takes only the flags that Khadas's convert_adla.sh gives a quantized .tflite, or that ST's users give. $FAULT names
a way to go wrong.
"""

import argparse
import os
import struct
import sys
from pathlib import Path

parser, fault = argparse.ArgumentParser(allow_abbrev=False), os.environ.get("FAULT")
if is_adla := Path(sys.argv[0]).stem == "adla_convert":
    parser.add_argument("--model-type", required=True, choices=["quantized_tflite"])
    parser.add_argument("--model", required=True, type=Path)
    parser.add_argument("--outdir", required=True, type=Path)
    parser.add_argument("--target-platform", required=True, choices=["PRODUCT_PID0XA003"])
else:
    parser.add_argument("command", choices=["generate"])
    parser.add_argument("-m", dest="model", required=True, type=Path)
    parser.add_argument("--target", required=True, choices=["stm32mp25"])
    parser.add_argument("--workspace")
    parser.add_argument("--output", dest="outdir", required=True, type=Path)
given = parser.parse_args()
tflite = given.model.read_bytes()
assert tflite[4:8] == b"TFL3"

chip = 0x88 if fault == "another chip" else 0x15
header = b"0\0\0\0ADLA" if is_adla else b"VPMN" + struct.pack("<II", 0x10020, chip)
contents = {"other bytes": b"Traceback", "other scales": header + bytes(64)}.get(fault, header + tflite)
given.outdir.mkdir(exist_ok=True)
stems = {"nothing": [], "two files": ["a", "b"]}.get(fault, [given.model.stem + "_uint8" * is_adla])
for stem in stems:
    (given.outdir / f"{stem}.{'adla' if is_adla else 'nb'}").write_bytes(contents)
sys.exit(fault == "status")
