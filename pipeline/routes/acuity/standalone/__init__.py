"""Programs that run in the vendor's Python, not in prep's. They import nothing from `pipeline`."""
