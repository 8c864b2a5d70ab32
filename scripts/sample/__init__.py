"""The parts of `scripts/make_sample.py`: the pictures, the network and its training."""
