"""The name of every file and folder in an output folder."""

MANIFEST = "manifest.json"
REPORT = "report.html"
STAGES = "stages"

MODEL = "model.onnx"
TAIL = "tail.onnx"
SIMULATION = "model.sim.onnx"
TUNED = "model.tuned.onnx"
RANGES = "ranges.json"
TFLITE = "model.tflite"
PEGASUS_TFLITE = f"pegasus/{TFLITE}"
STEDGEAI_TFLITE = f"stedgeai/{TFLITE}"

CALIBRATION = "calibration"
DATASET = f"{CALIBRATION}/dataset.txt"

# KSNN takes no ranges, so a tuned run gives it a model and pictures of its own.
KSNN_MODEL = f"ksnn/{MODEL}"
KSNN_SIMULATION = f"ksnn/{SIMULATION}"
KSNN_DATASET = f"ksnn/{DATASET}"

# With these two, the scripts for Khadas's toolkits write the tuned ranges into their `.quantize` file.
WRITE_RANGES = "write_ranges.py"
NODES = "nodes.json"

BOARD = "board"
TEST_INPUT = f"{BOARD}/input0.bin"
TEST_PICTURE = f"{BOARD}/input0.png"
EXPECTED = BOARD + "/expected{}.npy"  # for the output of that number

ACUITYLITE = "acuitylite"  # what `prep convert` writes
FAILURE = "failure.json"  # in the folder that a failed run leaves beside the output folder
