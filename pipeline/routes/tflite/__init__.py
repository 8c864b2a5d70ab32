"""Writes the quantized network as a uint8 `.tflite`, and verifies it in LiteRT."""
