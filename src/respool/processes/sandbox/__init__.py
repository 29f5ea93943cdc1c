"""Confines a command and all that it starts: what it may see, write and use."""
