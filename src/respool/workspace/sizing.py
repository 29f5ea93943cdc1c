"""Tells a project's folder from one that is too much to snapshot unasked, such as a home folder."""

import os
import time
from contextlib import suppress
from pathlib import Path

from respool.config.limits import SnapshotSettings
from respool.text import readable_size
from respool.workspace import git, ignoring

MAX_FILES = 50_000
MAX_BYTES = 2**30
MAX_SECONDS = 3


def why_too_large(root: Path, caps: SnapshotSettings) -> str | None:
    """None for a folder that can be snapshotted. A repository is taken for a project at any size. This blocks."""
    home = Path.home().resolve()
    if home.is_relative_to(root):
        return "A home folder is recorded without snapshots. Start the agent in a project's folder."
    if git.top_around(root) not in (None, home):
        return None
    max_files, max_bytes = min(MAX_FILES, caps.max_files), min(MAX_BYTES, caps.max_total_bytes)
    if _is_within(root, caps, max_files, max_bytes):
        return None
    limits = f"{max_files:,} files or {readable_size(max_bytes)}"
    return f"This folder is recorded without snapshots, since it is no repository and has over {limits}."


def _is_within(root: Path, caps: SnapshotSettings, files_left: int, bytes_left: int) -> bool:
    rebuildable, deadline = ignoring.rules_of(caps.rebuildable), time.monotonic() + MAX_SECONDS
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [
            name for name in subfolders if name != ".git" and not ignoring.is_ignored(rebuildable, name, True)
        ]
        files_left -= len(names) + len(subfolders)
        if files_left < 0 or time.monotonic() > deadline:
            return False
        for name in names:
            with suppress(OSError):
                size = os.lstat(f"{folder}/{name}").st_size
                bytes_left -= size if size <= caps.max_file_bytes else 0
    return bytes_left >= 0
