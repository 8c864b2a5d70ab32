"""How long a frame takes on the NPU, by the vendor compiler's model of the A311D."""
