"""Labelled data: reading it as people keep it, and scoring results against it."""
