"""Markdown for chat apps, with no I/O. `telegram`, `slack` and `discord` each have `render` and `fits`."""
