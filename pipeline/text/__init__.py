"""Reads the text that people write: configs, lists and labels."""
