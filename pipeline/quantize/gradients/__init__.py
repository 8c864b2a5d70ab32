"""A backward pass in NumPy: how much each value of each tensor moves the outputs."""
