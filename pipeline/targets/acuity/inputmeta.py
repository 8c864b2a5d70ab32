"""Acuity's description of an input: the list that feeds it, and what is done to each picture."""

import yaml

from pipeline.output import paths
from pipeline.targets.acuity.conversion import Conversion, number

LID = "INPUT_LAYER_ID"  # stands for the id that the importer gives the input


def inputmeta(conversion: Conversion) -> str:
    """One scale, not a list of them, which Khadas's versions do not take."""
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
