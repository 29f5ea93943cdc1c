"""Checkpoints, the differences between them, and going back to one."""
