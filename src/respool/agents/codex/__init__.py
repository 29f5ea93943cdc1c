"""Codex, driven through `codex app-server`."""
