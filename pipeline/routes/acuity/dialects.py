"""A conversion in each toolkit's own words. Each dialect gives the text of its folder's files."""

from dataclasses import replace

import yaml

from pipeline.output import paths
from pipeline.routes.acuity.conversion import Conversion, number
from pipeline.routes.script import SCRIPT, Flags, Toolkit, render_script, words

_LEGACY_TYPES = {"uint8": "u8", "int8": "i8", "int16": "i16"}

LID = "INPUT_LAYER_ID"  # stands for the id that the importer gives the input


def legacy(conversion: Conversion, dataset: str) -> dict[str, str]:
    preprocessing: Flags = {
        "--channel-mean-value": conversion.mean_string(conversion.divisor),  # this dialect divides
        "--reorder-channel": "2 1 0" if conversion.reverse else "0 1 2",
    }
    steps: dict[str, Flags] = {
        "convertonnx.args": {
            "--onnx-model": f"../{conversion.model}",
            "--net-output": "model.json",
            "--data-output": "model.data",
        },
        "tensorzone.args": {
            "--action": "quantization",
            "--dtype": "float32",
            "--source": "text",
            "--source-file": f"../{dataset}",
            **preprocessing,
            "--model-input": "model.json",
            "--model-data": "model.data",
            "--model-quantize": "model.quantize",
            "--quantized-dtype": f"{conversion.quantizer}-{_LEGACY_TYPES[conversion.target.quantization]}",
            "--quantized-rebuild": None,
            "--batch-size": 1,
            "--epochs": len(conversion.files),
        },
        "export_ovxlib.args": {
            "--model-input": "model.json",
            "--data-input": "model.data",
            "--model-quantize": "model.quantize",
            **preprocessing,
            "--export-dtype": "quantized",
            "--optimize": conversion.npu.toolkit_name,
            "--pack-nbg-unify": None,
        },
    }
    files = {
        name: "".join(f"{word}\n" for pair in words(flags) for word in pair) for name, flags in steps.items()
    }
    return files | {SCRIPT: _script("legacy", Toolkit("the legacy toolkit (Acuity 5)"), conversion)}


def pegasus(conversion: Conversion) -> dict[str, str]:
    """Khadas and Amlogic ship Acuity 6.0, and Allwinner a later one, whose own scripts give it other flags."""
    data: Flags = {"--model-data": "model.data", "--with-input-meta": "model_inputmeta.yml"}
    imported: Flags = {"--output-model": "model.json", "--output-data": "model.data"}
    encodings: Flags = {"--model-quantize": "model.quantize"}
    generating: Flags = {"--model": "model.json", "--input-meta-output": "generated_inputmeta.yml"}
    quantizing: Flags = {
        "--model": "model.json",
        **data,
        "--quantizer": conversion.quantizer,
        "--qtype": conversion.target.quantization,
    }
    exporting: Flags = {**data, **encodings, "--dtype": "quantized"}
    if conversion.target.facts.vendor == "Allwinner":
        template, toolkit = (
            "allwinner",
            Toolkit("Allwinner's pegasus (Acuity 6)", folder="acuity-toolkit/bin"),
        )
        generating |= {"--separated-database": None}
        quantizing |= {"--device": "CPU", **encodings}
        exporting |= {"--target-ide-project": "linux64", "--output-path": "case/model"}
    else:
        template, toolkit = "pegasus", Toolkit("pegasus (Acuity 6)")
        generating |= {
            "--channel-mean-value": conversion.mean_string(1 / conversion.divisor),
            "--source-file": f"../{paths.DATASET}",
        }
        quantizing |= {"--batch-size": 1}
        exporting |= {"--optimize": conversion.npu.toolkit_name}
    quantizing |= {"--iterations": len(conversion.files)}
    script = _script(
        template,
        toolkit,
        conversion,
        lid=LID,
        importing={"--model": f"../{conversion.model}", **imported},
        importing_tflite={"--model": paths.TFLITE, **imported},
        generating=generating,
        quantizing={**quantizing, "--rebuild": None},
        widening={**quantizing, **encodings, "--hybrid": None},
        exporting={**exporting, "--pack-nbg-unify": None},
    )
    return {SCRIPT: script, "inputmeta.template": inputmeta(conversion)}


def ksnn(conversion: Conversion, model: str, dataset: str) -> dict[str, str]:
    """KSNN has no flag for the channel order: the files of `dataset` must be in the input's already."""
    quantization = conversion.target.quantization
    converting: Flags = {
        "--model-name": "model",
        "--platform": "onnx",
        "--mean-values": conversion.mean_string(1 / conversion.divisor),
        "--quantized-dtype": conversion.quantizer,
        **({} if quantization == "uint8" else {"--qtype": quantization}),
        "--batch-size": 1,
        "--iterations": len(conversion.files),
        "--kboard": conversion.target.board.upper(),
        "--print-level": 1,
    }
    own = replace(conversion, model=model)
    return {SCRIPT: _script("ksnn", Toolkit("KSNN 1.3 or 1.4"), own, dataset=dataset, converting=converting)}


def _script(template: str, toolkit: Toolkit, conversion: Conversion, **values: Flags | str) -> str:
    board = conversion.target.facts
    return render_script(template, toolkit, board, conversion.model, conversion=conversion, **values)


def inputmeta(conversion: Conversion) -> str:
    """Acuity's description of an input. It has one scale: Khadas's versions take no list of them."""
    port = {
        "lid": LID,
        "category": "image",
        "dtype": "float32",
        "sparse": False,
        "tensor_name": None,
        "layout": conversion.layout,
        "shape": list(conversion.shape),
        "fitting": "scale",
        "preprocess": {
            "reverse_channel": conversion.reverse,
            "mean": [float(number(value)) for value in conversion.mean],
            "scale": float(number(1 / conversion.divisor)),
            "preproc_node_params": {
                "add_preproc_node": False,
                "preproc_type": "IMAGE_GRAY" if len(conversion.mean) == 1 else "IMAGE_RGB",
                "preproc_perm": [0, 1, 2, 3],
            },
        },
        "redirect_to_output": False,
    }
    database = {"path": f"../{paths.DATASET}", "type": "TEXT", "ports": [port]}
    return yaml.safe_dump({"input_meta": {"databases": [database]}}, sort_keys=False)
