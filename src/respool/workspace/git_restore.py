"""Moves a repository's HEAD, branches, stashes and index as a rewind has planned. No file in the work tree changes."""

import os
from collections.abc import Sequence
from pathlib import Path

from respool.workspace.changes import GitMove, GitState, StagedChanges
from respool.workspace.git import GitError, Repository, repository_in, scratch_folder

KEPT = "refs/respool/kept"

_REFLOG_NOTE = ("-m", "respool: rewind")


def with_indexes(root: Path, move: GitMove) -> GitMove:
    """Add what is staged now, and what will be. If the plan cannot tell, staged changes stay as after a checkout."""
    repository, current, target = repository_in(root, move.path), move.current, move.target
    staged = repository.git("write-tree")
    old, new = _tree(repository, current.commit), _tree(repository, target.commit)
    if staged != old:
        repository.git("update-ref", f"{KEPT}/{staged}", staged)
    index = target.staged
    if target.staged_changes is not None:
        index = _with_changes(repository, new, target.staged_changes)
    elif index is None or not repository.has(index):
        index = new if staged == old else _carried_over(repository, staged, old, new)
    return GitMove(move.path, current._replace(staged=staged), target._replace(staged=index))


def apply(root: Path, move: GitMove) -> bool:
    """Make a move, or the rest of it. False if the repository is at neither of its ends."""
    repository, current, target = repository_in(root, move.path), move.current, move.target
    now = repository.state()
    if now is None or _head(now) not in (_head(current), _head(target)):
        return False
    tips = {name: repository.tip(name) for name in target.tips}
    if any(commit not in (current.tips[name], target.tips[name]) for name, commit in tips.items()):
        return False
    if target.staged and repository.ask("write-tree") in (current.staged, None):
        _move_index(repository, current.staged, target.staged)
    for name, commit in target.tips.items():
        _move_branch(repository, name, tips[name], commit)
    _move_head(repository, now, target)
    _move_stashes(repository, current.stashes, target.stashes)
    return True


def _move_index(repository: Repository, old: str | None, new: str) -> None:
    # A merge keeps the entries that are in neither tree, which are those of `git add --intent-to-add`.
    if old is None or repository.ask("read-tree", "-m", "-i", old, new) is None:
        repository.git("read-tree", "--reset", new)


def _move_branch(repository: Repository, name: str, old: str | None, new: str | None) -> None:
    if old != new:
        _keep(repository, old, new)
        change = (f"refs/heads/{name}", new) if new else ("-d", f"refs/heads/{name}")
        repository.git("update-ref", *_REFLOG_NOTE, *change, old or "")


def _move_head(repository: Repository, now: GitState, target: GitState) -> None:
    if now.branch is None:
        _keep(repository, now.commit, target.commit)
    if target.branch and target.branch != now.branch:
        repository.git("symbolic-ref", *_REFLOG_NOTE, "HEAD", f"refs/heads/{target.branch}")
    elif target.branch is None and target.commit:
        repository.git("update-ref", *_REFLOG_NOTE, "--no-deref", "HEAD", target.commit)


def _move_stashes(repository: Repository, removed: Sequence[str], added: Sequence[str]) -> None:
    for commit in removed:
        if commit in (present := repository.stashes()):
            _keep(repository, commit, None)
            repository.git("stash", "drop", "--quiet", f"stash@{{{present.index(commit)}}}")
    for commit in reversed(added):
        if commit not in repository.stashes():
            repository.git("stash", "store", "--quiet", f"--message={repository.subject(commit)}", commit)


def _keep(repository: Repository, old: str | None, new: str | None) -> None:
    """Give a commit that is left behind a ref of ours, so that git never collects it."""
    if old and (new is None or repository.ask("merge-base", "--is-ancestor", old, new) is None):
        repository.git("update-ref", f"{KEPT}/{old}", old)


def _with_changes(repository: Repository, tree: str, changes: StagedChanges) -> str:
    if not changes:
        return tree
    entries = os.fsencode("".join(f"{entry}\t{path}\0" for path, entry in changes.items()))
    with scratch_folder() as folder:
        scratch = str(folder / "index")
        repository.git("read-tree", tree, GIT_INDEX_FILE=scratch)
        repository.git("update-index", "-z", "--index-info", stdin=entries, GIT_INDEX_FILE=scratch)
        return repository.git("write-tree", GIT_INDEX_FILE=scratch)


def _carried_over(repository: Repository, staged: str, old: str, new: str) -> str:
    with scratch_folder() as folder:
        scratch = str(folder / "index")
        try:
            repository.git("read-tree", staged, GIT_INDEX_FILE=scratch)
            repository.git("read-tree", "-m", "-i", old, new, GIT_INDEX_FILE=scratch)
            return repository.git("write-tree", GIT_INDEX_FILE=scratch)
        except GitError:  # a staged change is to a file that the two commits have differently
            return new


def _tree(repository: Repository, commit: str | None) -> str:
    return repository.git("rev-parse", f"{commit}^{{tree}}") if commit else repository.git("mktree")


def _head(state: GitState) -> str | None:
    return state.branch or state.commit
