"""Tests what a stage claims: (old model, new model, claim, samples) -> measurements and a verdict."""
