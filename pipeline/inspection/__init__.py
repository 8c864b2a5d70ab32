"""What there is to know of an ONNX model before a config is written for it."""
