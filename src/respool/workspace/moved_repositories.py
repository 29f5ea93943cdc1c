"""The repositories whose folder a rewind moves back, as after `mv lib vendor`."""

from collections.abc import Collection, Sequence
from pathlib import Path

from respool.history.runs import Notice
from respool.workspace.changes import GitState, Repositories, join, shown
from respool.workspace.git import repository_in
from respool.workspace.git_steps import command


def find(root: Path, states: Sequence[Repositories], paths: Collection[str]) -> dict[str, str]:
    """Where each one goes, by where it is now. `states` lead back in time, and the rewind changes `paths`."""
    oldest = {path: state for each in states for path, state in each.items() if join(path, ".git") in paths}
    present = [path for path in sorted(oldest) if repository_in(root, path).folders()]
    destinations = [path for path in sorted(oldest) if path not in present and path in states[-1]]
    moved = {}
    for path in present:
        repository = repository_in(root, path)
        # A state does not say which repository it is of, so it is known by its commit.
        matches = [each for each in destinations if repository.has(oldest[each].commit or "HEAD")]
        if len(matches) == 1:
            moved[path] = matches[0]
    return moved


def renamed(repositories: Repositories, old: str, new: str) -> Repositories:
    return {new if path == old else path: state for path, state in repositories.items()}


def notices(source: str, path: str, now: GitState, target: GitState) -> list[Notice]:
    """A warning if its HEAD is elsewhere than it was. Git is not restored in a folder that is on the move."""
    if (now.branch, now.commit) == (target.branch, target.commit):
        return []
    message = f"The repository {shown(source)} goes back to {shown(path)}, but its branch and commits stay."
    if now.branch == target.branch and target.commit:
        message += f" To take the commits off the branch: {command(path, 'reset', '-q', target.commit)}"
    return [Notice("git_repository_moved", message)]
