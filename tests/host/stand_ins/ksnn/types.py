from enum import Enum

output_format = Enum("output_format", "OUT_FORMAT_UINT8 OUT_FORMAT_INT8 OUT_FORMAT_INT16 OUT_FORMAT_FLOAT32")
