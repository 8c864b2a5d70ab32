"""Facts about the boards: their number formats, what their toolkit merges, and their speed."""
