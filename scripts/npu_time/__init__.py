"""What the scripts about the NPU's time share: random networks, and the vendor compiler's cycles for a model."""
