"""Respool: a session server for AI agents."""

__version__ = "0.1.0"
