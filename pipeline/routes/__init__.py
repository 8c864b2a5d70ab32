"""The routes to a board: each writes the files for one converter, or a file that needs none."""
