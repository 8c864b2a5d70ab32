"""`prep init --example`. `solve.py` is the whole flow."""
