"""Tunes a model so that it keeps its accuracy in 8 bits, without labels. Start at steps.py."""
