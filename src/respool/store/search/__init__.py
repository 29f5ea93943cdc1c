"""The full-text index. It is derived from the entries, and can be thrown away at any time."""
