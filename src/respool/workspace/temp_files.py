"""The temporary files through which a tool replaces a file. A crash can leave one behind."""

import hashlib
import os
import secrets
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path


def temp_file_for(path: Path) -> Path:
    return path.with_name(f"{_prefix(path)}{secrets.token_hex(4)}.tmp")


def remove_temp_files(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # then it stays, as a change of its run's
            for draft in path.parent.glob(f"{_prefix(path)}*.tmp"):
                draft.unlink()


def _prefix(path: Path) -> str:
    return f".respool-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:8]}-"
