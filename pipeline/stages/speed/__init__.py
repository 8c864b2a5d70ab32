"""Exact rewrites that make a lowered model faster on the NPU."""
