"""Drives acuitylite, VeriSilicon's own build of Acuity, and compares what it does with onnxruntime."""
