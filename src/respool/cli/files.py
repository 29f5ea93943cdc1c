"""Files that a command writes."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from respool.errors import SetupError


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """An empty, private draft, which takes the place of `path` only once it is complete and on the disk."""
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout
            yield path
            return
        with tempfile.TemporaryDirectory(prefix=".respool-", dir=path.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch(0o600)
            yield draft
            with draft.open("rb") as file:
                os.fsync(file.fileno())
            draft.replace(path)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
