"""Keeps a context inside its model's window. `window.py` decides when to compact, and `compactor.py` does it."""
