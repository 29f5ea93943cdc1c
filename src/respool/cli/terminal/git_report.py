"""Says what a rewind does to git, or leaves as it is."""

from rich.text import Text

from respool.cli.output import counted, err, one_line, say
from respool.client.results import FileConflict, Repository, Rewind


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


def print_git(plan: Rewind) -> None:
    for repository in repositories_of(plan):
        if _differs(repository):
            _row("git", _summary(repository))
        for commit in repository.commits:
            fate = "uncommit" if repository.restored else "keep"
            _row(fate, f"commit {commit.id[:7]} {one_line(commit.subject)}")
        if repository.restored and repository.commits:
            _row("", "What leaves a branch is kept under refs/respool/kept/.", "dim")
        is_switched = repository.restored and repository.branch != repository.target_branch
        if is_switched and repository.branch and not repository.commits:
            _row("keep", f"branch {one_line(repository.branch)}, with its commits")
        for stash in repository.stashes:
            _row("keep", f"{stash.id}{_inside(repository)} {one_line(stash.subject)}")


def print_git_outcome(done: Rewind) -> None:
    for repository in repositories_of(done):
        if repository.restored:
            say(f"Git is back on {destinations([repository])}.")
        elif _differs(repository):
            now = _place(repository.branch, repository.commit) + _inside(repository)
            kept = (
                f", with {counted(len(repository.commits), 'commit')} made since"
                if repository.commits
                else ""
            )
            say(f"Git is still on {now}{kept}. `git status` shows how the files differ from that.", "yellow")
        if repository.stashes:
            say(f"Still stashed{_inside(repository)}: {', '.join(stash.id for stash in repository.stashes)}.")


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
    name = one_line(branch) if branch else "a detached HEAD"
    return f"{name} at {commit[:7]}" if commit else f"{name} with no commit"


def _inside(repository: Repository) -> str:
    """Nothing for the repository that the workspace is, or is in."""
    is_own = repository.path.partition("/")[0] in (".", "..")
    return "" if is_own else f" (in {one_line(repository.path)})"


def _row(label: str, text: str, style: str = "") -> None:
    err.print(Text.assemble((f"  {label:<9} ", "cyan"), (text, style)), soft_wrap=True)
