"""Results, as terminal text, JSON and HTML."""
