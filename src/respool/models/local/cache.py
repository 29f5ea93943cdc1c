"""Respool's own model folder: converted files, and links that let a name resolve offline."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from platformdirs import user_cache_path

from respool.models.local.names import HubName


def folder() -> Path:
    return user_cache_path("respool") / "models"


def converted_path(name: HubName) -> Path:
    return folder() / f"{name.repo.replace('/', '--')}-Q8_0.gguf"


def lookup(name: HubName) -> Path | None:
    link = _link(name)
    # One step only: the parts of a split model are found by the name that the link points to.
    return link.readlink() if link.exists() else None


def remember(name: HubName, path: Path) -> None:
    link = _link(name)
    link.parent.mkdir(exist_ok=True)
    link.unlink(missing_ok=True)
    link.symlink_to(path.absolute())


@contextmanager
def locked(name: HubName) -> Iterator[None]:
    """Lets one process at a time write a repository's files. The lock dies with its holder."""
    locks = folder() / "locks"
    locks.mkdir(parents=True, exist_ok=True)
    with (locks / quote(name.repo, safe="")).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _link(name: HubName) -> Path:
    return folder() / "names" / quote(str(name), safe="")
