"""`prep plan`: finds the most accurate config that reaches a frame rate."""
