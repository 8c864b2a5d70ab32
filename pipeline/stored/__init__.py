"""Opens the output folders that users have kept."""
