"""Opens paths that somebody may be changing meanwhile."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ONLY_TO_NAME = getattr(os, "O_PATH", os.O_RDONLY)


def open_real(path: Path, flags: int = _ONLY_TO_NAME, *, makes_folders: bool = False) -> int:
    """A descriptor of a real path. Raises `OSError` if any part of it has become a symbolic link."""
    descriptor = os.open(path.root, _ONLY_TO_NAME)
    for depth, name in enumerate(path.parts[1:], start=2):
        wanted = flags if depth == len(path.parts) else _ONLY_TO_NAME | os.O_DIRECTORY
        try:
            if makes_folders:
                with suppress(FileExistsError):
                    os.mkdir(name, dir_fd=descriptor)
            inner = os.open(name, wanted | os.O_NOFOLLOW, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = inner
    return descriptor


@contextmanager
def real_folder(path: Path, *, makes_folders: bool = False) -> Iterator[int]:
    descriptor = open_real(path, os.O_RDONLY | os.O_DIRECTORY, makes_folders=makes_folders)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
