"""Tests the claim that a task and its output form make, by moving the pictures."""
