"""The output folder: its files' names, its manifest, and the rules for replacing it."""
