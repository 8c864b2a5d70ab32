"""TOML -> a typed config."""
