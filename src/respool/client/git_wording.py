"""What a rewind does to git, or leaves as it is, in the words that every front end uses."""

from collections.abc import Iterator

from respool.client.results import FileConflict, Repository, Rewind
from respool.text import counted


def repositories_of(plan: Rewind) -> list[Repository]:
    return plan.git.repositories if plan.git else []


def is_about_git(conflict: FileConflict) -> bool:
    return conflict.reason.startswith("git_")


def left_elsewhere(plan: Rewind) -> list[Repository]:
    """The repositories that the rewind leaves on another branch or commit than its target's."""
    return [each for each in repositories_of(plan) if _differs(each) and not each.restored]


def destinations(repositories: list[Repository]) -> str:
    """Where restoring would take these repositories, such as `main at 3f9a1c2`."""
    return ", ".join(_place(each.target_branch, each.target_commit) + _inside(each) for each in repositories)


def git_plan(plan: Rewind) -> Iterator[tuple[str, str]]:
    """A label and a text for each thing that happens to git. A remark has no label."""
    for repository in repositories_of(plan):
        if _differs(repository):
            yield "git", _summary(repository)
        for commit in repository.commits:
            yield "uncommit" if repository.restored else "keep", f"commit {commit.id[:7]} {commit.subject}"
        if repository.restored and repository.commits:
            yield "", "What leaves a branch is kept under refs/respool/kept/."
        is_switched = repository.restored and repository.branch != repository.target_branch
        if is_switched and repository.branch and not repository.commits:
            yield "keep", f"branch {repository.branch}, with its commits"
        for stash in repository.stashes:
            yield "keep", f"{stash.id}{_inside(repository)} {stash.subject}"


def git_outcome(done: Rewind) -> Iterator[tuple[str, bool]]:
    """Sentences on how git stands after a rewind, each with whether it is a warning."""
    for repository in repositories_of(done):
        if repository.restored:
            yield f"Git is back on {destinations([repository])}.", False
        elif _differs(repository):
            now = _place(repository.branch, repository.commit) + _inside(repository)
            count = len(repository.commits)
            kept = f", with {counted(count, 'commit')} made since" if count else ""
            yield f"Git is still on {now}{kept}. `git status` shows how the files differ from that.", True
        if repository.stashes:
            stashes = ", ".join(stash.id for stash in repository.stashes)
            yield f"Still stashed{_inside(repository)}: {stashes}.", False


def _differs(repository: Repository) -> bool:
    now = repository.branch, repository.commit
    return bool(repository.commits) or now != (repository.target_branch, repository.target_commit)


def _summary(repository: Repository) -> str:
    now = _place(repository.branch, repository.commit)
    target = _place(repository.target_branch, repository.target_commit)
    if repository.restored:
        return f"goes from {now} to {target}{_inside(repository)}"
    return f"stays on {now}{_inside(repository)}; at that point it was on {target}"


def _place(branch: str | None, commit: str | None) -> str:
    name = branch if branch else "a detached HEAD"
    return f"{name} at {commit[:7]}" if commit else f"{name} with no commit"


def _inside(repository: Repository) -> str:
    """Nothing for the repository that the workspace is, or is in."""
    is_own = repository.path.partition("/")[0] in (".", "..")
    return "" if is_own else f" (in {repository.path})"
