"""What is known of the operators that Amlogic's ADLA converter takes. Its list of operators could not be read."""

from pipeline.errors import listed
from pipeline.routes.tflite.graph import Graph

# These are in Amlogic's MobileNetV2 sample, or in its chart of the operations that run on the NPU.
_SEEN = {
    "ADD",
    "AVERAGE_POOL_2D",
    "CONCATENATION",
    "CONV_2D",
    "DEPTHWISE_CONV_2D",
    "LOGISTIC",
    "MUL",
    "PAD",
    "RESHAPE",
}


def notes(graph: Graph) -> tuple[str, ...]:
    if not (others := sorted({operator.op for operator in graph.operators} - _SEEN)):
        return ()
    unseen = listed(others, "or")
    return (
        f"No sample of Amlogic's shows {unseen}, so the converter may refuse them or run them on the CPU.",
    )
