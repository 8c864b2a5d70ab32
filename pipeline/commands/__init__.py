"""One file a command, from its arguments to its result. `cli` parses the arguments, and `report` shows the result."""
