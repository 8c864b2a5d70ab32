"""prep: gets an ONNX vision model onto the NPU of a Khadas VIM3. The modules are internal."""

__version__ = "0.1.0"
