"""The parts of a git folder that a sandbox may write, and those that would let it run programs outside."""

import os
from contextlib import suppress
from pathlib import Path

# Git runs what the first two name. The others say where it finds those.
_PROTECTED = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_MAX_POINTER_BYTES = 4200


def of(top: Path) -> tuple[list[Path], list[Path]]:
    """What is writable, and what is protected."""
    marker = top / ".git"
    if marker.is_symlink() or not marker.exists():
        return [], []
    shared = marker if marker.is_dir() else _shared_folder(marker)
    if shared is None:
        return [], [marker]
    with suppress(OSError):  # only what exists can be protected
        (shared / "hooks").mkdir(exist_ok=True)
    folders = [shared, *shared.glob("worktrees/*"), *_submodules(shared)]
    protected = [each / name for each in folders for name in _PROTECTED]
    if not marker.is_dir():
        protected.append(marker)
    return [shared], [each for each in protected if each.exists() and os.path.realpath(each) == str(each)]


def worktree_markers(shared: Path) -> list[Path]:
    """The `.git` file of each worktree that is still there."""
    named = {each: _pointer(each / "gitdir") for each in shared.glob("worktrees/*")}
    return [marker for own, marker in named.items() if marker and _pointer(marker, "gitdir:") == own]


def _shared_folder(marker: Path) -> Path | None:
    """Where a `.git` file leads. A command may have written it, so the other end has to agree."""
    own = _pointer(marker, "gitdir:")
    if own is None or not own.is_dir():
        return None
    if own.parent.name == "worktrees" and _pointer(own / "gitdir") == marker:
        return own.parent.parent
    for superproject in marker.parent.parents:
        modules = superproject / ".git/modules"
        if own == modules / marker.parent.relative_to(superproject):
            return own
    return None


def _submodules(folder: Path) -> list[Path]:
    found = []
    for parent, children, files in os.walk(folder / "modules"):
        if "HEAD" in files:
            found.append(Path(parent))
            children[:] = [each for each in children if each == "modules"]
    return found


def _pointer(file: Path, prefix: str = "") -> Path | None:
    with suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size <= _MAX_POINTER_BYTES:
            target = os.fsdecode(file.read_bytes()).removeprefix(prefix).strip()
            return Path(os.path.realpath(file.parent / target))
    return None
