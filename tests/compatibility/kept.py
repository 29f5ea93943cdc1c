"""The data that was kept of each format, and the settings that it was written with."""

import lzma
from pathlib import Path

KEPT = Path(__file__).with_name("formats")
SETTINGS = {
    "model": "scripted",
    "retries": 0,
    "tools": {"rules": [{"tool": "history_search", "action": "ask"}]},
    "context_window": 8000,
    "models": {"scripted": {"price": {"input": 1, "output": 2}}},
}


def unpacked(file):
    return lzma.decompress(file.with_name(f"{file.name}.xz").read_bytes())


def as_far_as(new, old):
    """`new` without the fields that have been added since `old`."""
    if isinstance(new, dict) and isinstance(old, dict):
        return {name: as_far_as(new[name], old[name]) for name in old if name in new}
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return [*map(as_far_as, new, old)]
    return new
