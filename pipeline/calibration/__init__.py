"""Finding, choosing and writing the pictures that a toolkit calibrates on."""
