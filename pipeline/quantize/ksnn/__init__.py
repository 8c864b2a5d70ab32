"""The model and the calibration pictures for KSNN, whose converter takes no ranges and finds its own."""
