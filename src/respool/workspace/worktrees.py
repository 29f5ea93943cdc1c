"""A folder of its own for a fork: a git worktree on a new branch or, where there is no repository, a plain one."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from respool.errors import Conflict
from respool.history.sessions import Worktree
from respool.workspace import git
from respool.workspace.changes import Repositories, shown

BRANCH_PREFIX = "respool/"


def create(
    parent: Path, name: str, origin: Path, repositories: Repositories, *, trusts_config: bool
) -> tuple[Worktree, Path]:
    """Make one under `parent` for the workspace `origin`, at the commit in `repositories`.

    Also returns the new workspace, which is as far below its top as `origin` is.
    Unless it `trusts_config`, the filters that the repository's config names do not run.
    """
    top = git.top_around(origin) or origin
    state = repositories.get("" if top == origin else "/".join([".."] * len(origin.relative_to(top).parts)))
    folder = parent / f"{top.name if state else origin.name}-{name}"
    try:
        parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir()
    except OSError as error:
        message = f"Cannot make the folder {shown(str(folder))}: {error.strerror}. Set `worktree_folder` to another."
        raise Conflict(message, code="path_unwritable") from None
    if state is None or state.commit is None:
        return Worktree(str(folder), str(origin)), folder
    worktree = Worktree(str(folder), str(origin), BRANCH_PREFIX + name, state.commit)
    try:
        with git.also_writing(folder):
            git.run(
                top, "worktree", "add", "--no-checkout", "-b", BRANCH_PREFIX + name, str(folder), state.commit
            )
            variables = {"GIT_WORK_TREE": str(folder)} | (
                {} if trusts_config else _only_users_filters(folder)
            )
            git.run(folder, "reset", "--quiet", "--hard", "--no-recurse-submodules", stdin=b"", **variables)
    except git.GitError:
        remove(worktree)
        raise
    workspace = folder / origin.relative_to(top)
    workspace.mkdir(parents=True, exist_ok=True)
    return worktree, workspace


def _only_users_filters(folder: Path) -> dict[str, str]:
    """The variables that turn off a repository's filters, and leave those of the user's config, such as LFS."""
    listed = os.fsdecode(git.run(folder, "config", "--list", "--show-scope", "-z")).split("\0")[:-1]
    filters: dict[str, str] = {}
    for scope, setting in zip(listed[::2], listed[1::2], strict=True):
        key, _, value = setting.partition("\n")
        if key.startswith("filter."):
            filters[key] = value if scope in ("system", "global") else filters.get(key, "")
    variables = {"GIT_CONFIG_COUNT": str(len(filters))}
    for number, (key, value) in enumerate(filters.items()):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def keep_detached_commits(worktree: Worktree) -> str | None:
    """Give a branch to the commits that only the worktree's HEAD leads to. Returns it, if there are any."""
    top = git.top_around(Path(worktree.origin)) if worktree.branch else None
    if top is None:
        return None
    repository = git.repository_at(top)
    head = _head_of(repository, worktree)
    if head is None:
        return None
    if not repository.ask(
        "rev-list", "--max-count=1", head, "--not", "--branches", "--remotes", "--tags", "--"
    ):
        return None
    branch = f"{worktree.branch}-{head[:7]}"
    repository.git("update-ref", "--no-deref", f"refs/heads/{branch}", head, "")
    return branch


def _head_of(repository: git.Repository, worktree: Worktree) -> str | None:
    """The repository is asked, since it knows this even when the folder is gone."""
    listed = repository.ask("worktree", "list", "--porcelain") or ""
    _, _, rest = listed.partition(f"worktree {Path(worktree.path).resolve()}\nHEAD ")
    return rest.partition("\n")[0] or None


@git.confined(None)  # a sandbox protects the files that register a worktree
def remove(worktree: Worktree) -> str | None:
    """Remove the folder with all that is in it. A branch that has commits of its own stays, and is returned."""
    folder = Path(worktree.path)
    top = git.top_around(Path(worktree.origin)) if worktree.branch else None
    if top:
        with suppress(git.GitError):  # the repository may be gone, or may have forgotten it
            git.run(top, "worktree", "remove", "--force", "--force", str(folder))
    shutil.rmtree(folder, ignore_errors=True)
    if top is None or worktree.branch is None:
        return worktree.branch
    repository = git.repository_at(top)
    # Git deletes it only if it is still at the commit that it began at.
    repository.ask("update-ref", "--no-deref", "-d", f"refs/heads/{worktree.branch}", worktree.commit or "")
    return worktree.branch if repository.tip(worktree.branch) else None


def repair(worktree: Worktree) -> None:
    """Tell git where a worktree's repository is, after that has been moved."""
    if worktree.branch and (top := git.top_around(Path(worktree.origin))):
        with suppress(git.GitError):
            git.run(top, "worktree", "repair", worktree.path)
