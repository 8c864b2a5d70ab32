"""Measures what 8 bits cost on real models."""
