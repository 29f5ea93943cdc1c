"""What a rewind means for the changes that are staged in git's index."""

from collections.abc import Collection, Sequence

from respool.history.runs import Notice
from respool.text import listed
from respool.workspace.changes import StagedChanges, shown
from respool.workspace.git import Repository
from respool.workspace.git_steps import RepositoryStep, command, inside

MAX_NAMED_PATHS = 10

# The modes of a removal and of a submodule, whose ids are not of this repository's objects.
_WITHOUT_CONTENT = ("000000", "160000")


def taken_back(
    repository: Repository, now: StagedChanges | None, steps: Sequence[RepositoryStep]
) -> StagedChanges | None:
    """What is staged once the steps' own staging is reversed. None if that cannot be told, or not be done."""
    if now is None:
        return None
    staged = dict(now)
    for step, start, end in steps:
        old, new = start.staged_changes, end.staged_changes
        if old is None or new is None or step.doubtful is not None:
            return None
        for path in _differing(old, new):
            if staged.get(path) != old.get(path):  # someone has staged it since
                continue
            if path in new:
                staged[path] = new[path]
            else:
                del staged[path]
    return staged if staged == now or _has_contents(repository, staged) else None


def notices(
    path: str, staged: StagedChanges, steps: Sequence[RepositoryStep], moved: Collection[str]
) -> list[Notice]:
    """A warning if `staged` holds something new, of the `moved` files or from the steps. The next commit takes it."""
    concerned = set(moved)
    for _, start, end in steps:
        if start.staged_changes is not None and end.staged_changes is not None:
            concerned |= _differing(start.staged_changes, end.staged_changes)
    then = steps[-1].end.staged_changes or {}
    left = sorted(each for each in staged.keys() & concerned if staged[each] != then.get(each))
    if not left:
        return []
    named = listed(left, MAX_NAMED_PATHS, shown)
    if len(left) > MAX_NAMED_PATHS:
        advice = f"To list them: {command(path, 'status')}"
    else:
        advice = f"To unstage them: {command(path, 'reset', '-q', '--', *left)}"
    message = f"Changes to {named}{inside(path)} stay staged, so the next commit would include them. {advice}"
    return [Notice("git_staged", message)]


def _differing(one: StagedChanges, other: StagedChanges) -> set[str]:
    return {path for path in one.keys() | other.keys() if one.get(path) != other.get(path)}


def _has_contents(repository: Repository, staged: StagedChanges) -> bool:
    """Git collects what was only ever staged."""
    ids = [entry.split()[1] for entry in staged.values() if not entry.startswith(_WITHOUT_CONTENT)]
    answers = repository.git("cat-file", "--batch-check", stdin="\n".join(ids).encode())
    return " missing" not in answers
