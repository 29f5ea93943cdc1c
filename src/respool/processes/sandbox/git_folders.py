"""The parts of a git folder that a sandbox may write, and those that would let it run programs outside."""

import os
from contextlib import suppress
from pathlib import Path

SET_ASIDE = ".set-aside-"

# Git runs what the first two name. The others say where it finds those.
_PROTECTED = ("hooks", "config", "config.worktree", "commondir", "gitdir")
_MORE_FOLDERS = ("worktrees", "modules")
_DATA = ("HEAD", "objects", "refs", "logs", "lfs")
_MAX_POINTER_BYTES = 4200


def of(top: Path) -> tuple[list[Path], list[Path]]:
    """What is writable, and what is protected."""
    marker, shared = top / ".git", shared_by(top)
    protected = [marker] if marker.is_file() else []
    if shared:
        with suppress(OSError):  # only what exists can be protected
            (shared / "hooks").mkdir(exist_ok=True)
        protected += settings_in(shared)
    return [shared] if shared else [], [each for each in protected if os.path.realpath(each) == str(each)]


def shared_by(top: Path) -> Path | None:
    """The git folder that a repository's worktrees share."""
    marker = top / ".git"
    if marker.is_symlink() or not marker.exists():
        return None
    return marker if marker.is_dir() else _shared_folder(marker)


def settings_in(shared: Path) -> list[Path]:
    """The hooks, configs and pointers of a git folder, of its worktrees and of its submodules.

    A link on the way to those is listed too, and not followed.
    """
    found: list[Path] = []
    waiting = [shared]
    for folder in waiting:
        is_git_folder = folder == shared or os.path.lexists(folder / "HEAD")
        with suppress(OSError):
            found += filter(os.path.lexists, (folder / name for name in _PROTECTED if is_git_folder))
            for name in _MORE_FOLDERS if folder == shared else os.listdir(folder):  # noqa: PTH208
                if is_git_folder and name in (*_PROTECTED, *_DATA):
                    continue
                if (folder / name).is_symlink():
                    found += [] if SET_ASIDE in name else [folder / name]
                elif (folder / name).is_dir():
                    waiting.append(folder / name)
    return found


def may_be_setting(top: Path, path: Path) -> bool:
    """Whether a real path is where `settings_in` looks. It need not exist."""
    shared = shared_by(top)
    below = path.relative_to(shared).parts if shared and path.is_relative_to(shared) else ()
    return bool(below) and below[0].lower() in (*_PROTECTED, *_MORE_FOLDERS)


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


def _pointer(file: Path, prefix: str = "") -> Path | None:
    with suppress(OSError, ValueError):
        if file.is_file() and file.stat().st_size <= _MAX_POINTER_BYTES:
            target = os.fsdecode(file.read_bytes()).removeprefix(prefix).strip()
            return Path(os.path.realpath(file.parent / target))
    return None
