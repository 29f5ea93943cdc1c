"""What the parts of a plan for git share: a repository's steps, and how a message points to it."""

import shlex
from typing import NamedTuple

from respool.workspace.changes import GitState, Step, shown


class RepositoryStep(NamedTuple):
    """One repository at the two ends of a step."""

    step: Step
    start: GitState
    end: GitState


def command(path: str, *arguments: str) -> str:
    """A git command for the repository at `path`, as the user would type it in the workspace."""
    folder = ["-C", path] if path else []
    return shown(shlex.join(["git", *folder, *arguments]))


def inside(path: str) -> str:
    """Nothing for the repository that the workspace is, or is in."""
    is_own = path.partition("/")[0] in ("", "..")
    return "" if is_own else f" in {shown(path)}"
