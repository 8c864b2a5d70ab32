"""The habits of VeriSilicon's toolkit, Acuity, which are the same for every chip that it compiles for.

`fusions.py` and `absorb.py` have what it merges, and `encoding.py` has how it turns a range into a scale.
"""

from pipeline.graph.ops import Trait, ops_with

OPSET = 11  # Khadas's toolkits pin onnx 1.6.0, which knows no later opset or IR version.
IR_VERSION = 6

SHARING = ops_with(Trait.MOVES) | {"MaxPool", "Resize"}  # Their input and output have one range.
# These stay float if no stored tensor comes after them.
FLOAT_AT_THE_END = frozenset({"Clip", "ReduceMean", "Softmax", "Tanh"})
# Where their other inputs are constants, those are stored in the tensors' format too. An Add's stay float.
STORE_CONSTANTS = frozenset({"Mul", "Concat"})
