"""The branches and stashes that the rewound runs deleted: what can be put back, and what to say of them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from respool.history.runs import Notice
from respool.workspace.changes import ancestors, shown
from respool.workspace.git import Repository
from respool.workspace.git_steps import RepositoryStep, command, inside


class DeletedRef(NamedTuple):
    """A branch that is gone, or a stash if it has no `branch`."""

    branch: str | None
    commit: str


def deleted_in(repository: Repository, steps: Sequence[RepositoryStep]) -> list[DeletedRef]:
    """Those that are still missing. A state lists only the newest, so the repository has the last word."""
    deleted = [
        DeletedRef(name, commit) for name, commit in _branches(steps).items() if not repository.tip(name)
    ]
    stashes = _stashes(steps)
    present = repository.stashes() if stashes else []
    return deleted + [DeletedRef(None, commit) for commit in stashes if commit not in present]


def stashes_to_remove(repository: Repository, steps: Sequence[RepositoryStep]) -> list[str]:
    """Those that a rewind put back, and that go again when it is undone."""
    added: list[str] = []
    for step, start, end in steps:
        added = [each for each in added if each in start.stashes or each not in end.stashes]
        if step.git == "rewind":
            added += [each for each in start.stashes if each not in end.stashes]
    present = repository.stashes() if added else []
    return [each for each in added if each in present]


def can_put_back(repository: Repository, ref: DeletedRef) -> bool:
    """Not with other worktrees about: they share branches and stashes, and may have deleted it on purpose."""
    if repository.has_other_worktrees() or not repository.has(ref.commit):
        return False
    if ref.branch is None:
        return True
    # Git cannot have both `fix` and `fix/login`.
    is_a_folder = repository.ask("for-each-ref", "--count=1", f"refs/heads/{ref.branch}")
    return not is_a_folder and not any(map(repository.tip, ancestors(ref.branch)))


def notices(
    repository: Repository, path: str, deleted: Sequence[DeletedRef], put_back: Collection[DeletedRef]
) -> list[Notice]:
    return [_notice(repository, path, ref, is_put_back=ref in put_back) for ref in deleted]


def _notice(repository: Repository, path: str, ref: DeletedRef, *, is_put_back: bool) -> Notice:
    if ref.branch:
        name, code = f"The branch {shown(ref.branch)}", "git_branch_deleted"
        way_back = command(path, "branch", ref.branch, ref.commit)
    else:
        subject = repository.subject(ref.commit)
        name, code = f'The stash "{shown(subject)}"' if subject else "A stash", "git_stash_deleted"
        way_back = command(path, "stash", "store", "-m", subject, ref.commit)
    what = f"{name} ({ref.commit[:7]}){inside(path)} was deleted since that point"
    if is_put_back:
        return Notice("git_put_back", f"{what}. The rewind puts it back.")
    if not repository.has(ref.commit):
        return Notice(code, f"{what}, and git no longer has its commit.")
    return Notice(code, f"{what}, and the rewind does not put it back. To do so: {way_back}")


def _branches(steps: Sequence[RepositoryStep]) -> dict[str, str]:
    """Without those that one of the steps also made, unless someone has committed to them in between."""
    deleted: dict[str, str] = {}
    for step, start, end in steps:
        if step.git == "rewind":  # it lists only the branches that it moved, and those go back with it
            continue
        for name, commit in start.tips.items():
            if name not in end.tips and deleted.get(name) == commit:
                deleted.pop(name, None)
        for name, commit in end.tips.items():
            if commit and name not in start.tips:
                deleted[name] = commit
    return deleted


def _stashes(steps: Sequence[RepositoryStep]) -> list[str]:
    """Newest first, and without those that one of the steps also made."""
    deleted: list[str] = []
    for _, start, end in steps:
        deleted = [each for each in deleted if each in end.stashes or each not in start.stashes]
        deleted = [each for each in end.stashes if each not in start.stashes] + deleted
    return list(dict.fromkeys(deleted))
