"""Runs an output folder's models on the user's own pictures, for `prep try` and `prep eval`."""
