"""A conversion in each Khadas toolkit's own words. Each dialect gives the text of its folder's files."""

import shlex

import jinja2
import yaml

from pipeline.output import paths
from pipeline.routes.acuity.conversion import Conversion, number

Flags = dict[str, str | int | None]  # None marks a switch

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
            "--optimize": conversion.target.chip.acuity_name,
            "--pack-nbg-unify": None,
        },
    }
    files = {
        name: "".join(f"{word}\n" for pair in _words(flags) for word in pair) for name, flags in steps.items()
    }
    return files | {"convert.sh": _script("legacy", "the legacy toolkit (Acuity 5)", conversion)}


def pegasus(conversion: Conversion) -> dict[str, str]:
    data: Flags = {"--model-data": "model.data", "--with-input-meta": "model_inputmeta.yml"}
    imported: Flags = {"--output-model": "model.json", "--output-data": "model.data"}
    quantizing: Flags = {
        "--model": "model.json",
        **data,
        "--quantizer": conversion.quantizer,
        "--qtype": conversion.target.quantization,
        "--batch-size": 1,
        "--iterations": len(conversion.files),
    }
    script = _script(
        "pegasus",
        "pegasus (Acuity 6)",
        conversion,
        lid=LID,
        importing={"--model": f"../{conversion.model}", **imported},
        importing_tflite={"--model": paths.TFLITE, **imported},
        generating={
            "--model": "model.json",
            "--input-meta-output": "generated_inputmeta.yml",
            "--channel-mean-value": conversion.mean_string(1 / conversion.divisor),
            "--source-file": f"../{paths.DATASET}",
        },
        quantizing={**quantizing, "--rebuild": None},
        widening={**quantizing, "--model-quantize": "model.quantize", "--hybrid": None},
        exporting={
            **data,
            "--model-quantize": "model.quantize",
            "--dtype": "quantized",
            "--optimize": conversion.target.chip.acuity_name,
            "--pack-nbg-unify": None,
        },
    )
    return {"convert.sh": script, "inputmeta.template": inputmeta(conversion)}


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
    script = _script(
        "ksnn", "KSNN 1.3 or 1.4", conversion, model=model, dataset=dataset, converting=converting
    )
    return {"convert.sh": script}


def _words(flags: Flags) -> list[list[str]]:
    return [[flag] if value is None else [flag, str(value)] for flag, value in flags.items()]


def _script(dialect: str, toolkit: str, conversion: Conversion, **values: Flags | str) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("pipeline.routes.acuity"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        comment_start_string="{##",  # bash has its own use for a brace and a hash
    )
    templates.filters["flags"] = lambda flags: " ".join(f"\\\n    {shlex.join(w)}" for w in _words(flags))
    return templates.get_template(f"{dialect}.sh").render(toolkit=toolkit, conversion=conversion, **values)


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
