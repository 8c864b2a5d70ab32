"""A stand-in for each build of Acuity that a vendor ships: it records its arguments and writes placeholder files.

It takes its role from the name that it is run under. $SILENT names a step that writes nothing.
"""

import json
import os
import shutil
import struct
import sys
from pathlib import Path

name, arguments = Path(sys.argv[0]).stem, sys.argv[1:]
step = arguments[0] if name == "pegasus" else name
with open(os.environ["CALLS"], "a") as calls:
    print(json.dumps({"step": step, "arguments": arguments, "cwd": os.getcwd()}), file=calls)


def given(flag):
    return Path(arguments[arguments.index(flag) + 1])


def write(path, sample=None, data=b"placeholder"):
    """A real Acuity's file from $SAMPLES where there is one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if sample and "SAMPLES" in os.environ:
        shutil.copyfile(os.environ["SAMPLES"] + sample, path)
    else:
        path.write_bytes(data)


def compiled(pid):
    return b"VPMN" + struct.pack("<II", 0x1000F, int(os.environ.get("CHIP", pid), 16))


print("SUCCESS")
if step == os.environ.get("SILENT"):
    pass
elif step in ("convertonnx", "import"):
    assert given("--onnx-model" if step == "convertonnx" else "--model").is_file()
    write(given("--net-output" if step == "convertonnx" else "--output-model"), ".json")
    write(given("--data-output" if step == "convertonnx" else "--output-data"))
    if "tflite" in arguments:
        write(given("--output-model").with_suffix(".quantize"))
elif step == "generate":
    write(given("--input-meta-output"), data=b"    ports:\n    - lid: 'a&b $(c): 1_7'\n      layout: nchw\n")
elif "--hybrid" in arguments:
    shutil.copyfile("model.json", "model.quantize.json")
elif step in ("tensorzonex", "quantize"):
    if not Path("model.quantize").exists():
        write(Path("model.quantize"), ".quantize")
elif step in ("ovxgenerator", "export"):
    assert given("--viv-sdk").is_dir()
    case = Path(f"{given('--output-path').parent if '--output-path' in arguments else os.getcwd()}_nbg_unify")
    write(case / "network_binary.nb", data=compiled(given("--optimize").name.partition("PID0X")[2]))
    shutil.copyfile("model.quantize", case / "as_compiled.quantize")
else:
    model = given("--model-name")
    assert given("--model").is_file()
    write("outputs" / model / f"{model}.nb", data=compiled("99" if "VIM3L" in arguments else "88"))
    write("outputs" / model / f"libnn_{model}.so")
