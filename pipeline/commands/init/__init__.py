"""`prep init`: proposes a config for a model. `propose.py` is the whole flow."""
