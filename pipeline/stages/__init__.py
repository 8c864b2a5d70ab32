"""One file a stage. A stage edits a private copy and returns a claim; it does no I/O and never prints."""
