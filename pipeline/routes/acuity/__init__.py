"""VeriSilicon's Acuity: scripts for Khadas's three converters, and in `lite` a driver for acuitylite."""
