"""Drives acuitylite, VeriSilicon's own build of Acuity, and holds what it does against onnxruntime."""
