"""Respool's own agent: the loop that calls a model and runs its tools."""
