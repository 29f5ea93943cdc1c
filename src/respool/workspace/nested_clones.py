"""Local clones for the submodules and nested repositories in a fork's folder.

They are no worktrees of the origin's: in one of those, `git submodule update` rewrites the `core.worktree`
that both share, and git then fails in the origin.
"""

import tempfile
from contextlib import suppress
from pathlib import Path

from respool.workspace import git
from respool.workspace.changes import Repositories


def add(origin: Path, workspace: Path, repositories: Repositories) -> None:
    """Give each nested repository in a filled `workspace` its `.git`, detached at the recorded commit."""
    for path, state in repositories.items():
        folder = workspace.resolve() / path
        is_behind_link = folder.resolve() != folder
        if is_nested(path) and state.commit and not is_behind_link:
            # The origin may have lost the repository or the commit since. The files are then plain ones.
            with suppress(git.GitError, OSError):
                _clone(origin / path, folder, state.commit)


def is_nested(path: str) -> bool:
    """Whether a repository is below the workspace, and neither at its top nor around it."""
    return path.partition("/")[0] not in ("", "..")


def _clone(source: Path, folder: Path, commit: str) -> None:
    """Nothing is checked out, so the files stay as they are and no filter runs."""
    # Git clones only into an empty folder.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        clone = Path(scratch)
        git.run(
            clone, "-c", "protocol.file.allow=always", "clone", "--quiet", "--no-checkout", str(source), "."
        )
        git.run(clone, "update-ref", "--no-deref", "HEAD", commit)
        git.run(clone, "read-tree", commit)
        (clone / ".git").rename(folder / ".git")
