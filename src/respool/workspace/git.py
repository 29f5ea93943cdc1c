"""A git repository, read through the `git` program. Without that program, it has no state and tracks nothing.

A workspace's own config can name programs. So hooks are off, and nothing here compares files, which runs filters.
A sandboxed command can make its `.git` lead anywhere. So git for such a session runs `confined` to its sandbox.
"""

import os
import subprocess
import tempfile
import time
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from respool.errors import Conflict
from respool.processes.sandbox import backend
from respool.processes.sandbox.policy import Sandbox, SandboxUnavailable
from respool.text import clean, one_line
from respool.workspace.changes import GitState, StagedChanges
from respool.workspace.stat_cache import settled_stamp

T = TypeVar("T")

MAX_SECONDS = 120
# Of the branches that were committed to last. They tell a commit that a run made from one that was there.
MAX_TIPS = 50
MAX_STASHES = 20
MAX_STAGED_CHANGES = 200

_PASSED_ON = ("PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM")
_ENVIRONMENT = {
    "LC_ALL": "C",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_NO_LAZY_FETCH": "1",
}
_OPTIONS = ("-c", "core.fsmonitor=false", "-c", f"core.hooksPath={os.devnull}", "-c", "protocol.allow=never")
_OPERATIONS = {
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
}

_sandbox: ContextVar[Sandbox | None] = ContextVar("sandbox", default=None)


class GitError(Conflict):
    """Git refused something, or could not be run."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Git failed: {one_line(clean(cause), 300)}", code="git_failed")


@contextmanager
def confined(sandbox: Sandbox | None) -> Iterator[None]:
    """Run git in a sandbox, or in none: in this task, and in the threads that it hands work to."""
    token = _sandbox.set(sandbox)
    try:
        yield
    finally:
        _sandbox.reset(token)


def also_writing(folder: Path) -> AbstractContextManager[None]:
    """Let a confined git write to a folder that the server has made."""
    sandbox = _sandbox.get()
    return confined(sandbox and replace(sandbox, write=(*sandbox.write, folder)))


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as name, also_writing(Path(name)):
        yield Path(name)


def run(folder: Path, *arguments: str, stdin: bytes = b"", **variables: str) -> bytes:
    """What a git command prints."""
    environment = (
        {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | _ENVIRONMENT | variables
    )
    command = ["git", *_OPTIONS, *arguments]
    try:
        if sandbox := _sandbox.get():
            done = backend.run(sandbox, command, environment, folder, stdin, MAX_SECONDS)
        else:
            done = subprocess.run(
                command, cwd=folder, env=environment, input=stdin, capture_output=True, timeout=MAX_SECONDS
            )
    except (OSError, subprocess.TimeoutExpired, SandboxUnavailable) as error:
        raise GitError(str(error)) from None
    if done.returncode:
        raise GitError(
            done.stderr.decode(errors="replace") or f"{arguments[0]} ended with {done.returncode}."
        )
    return done.stdout


class Repository:
    """The repository whose files are in `top`. What git says is kept until one of the files behind it changes."""

    def __init__(self, top: Path) -> None:
        self.top = top
        self._known: dict[str, tuple[list[object], Any]] = {}

    def git(self, *arguments: str, stdin: bytes = b"", **variables: str) -> str:
        # Naming the folder keeps git from taking a repository further up for one that is broken.
        output = run(self.top, *arguments, stdin=stdin, GIT_DIR=str(self.top / ".git"), **variables)
        return os.fsdecode(output).removesuffix("\n")

    def ask(self, *arguments: str) -> str | None:
        """For a command that fails where the answer is no."""
        try:
            return self.git(*arguments)
        except GitError:
            return None

    def state(self) -> GitState | None:
        folders = self.folders()
        if folders is None:
            return None
        own, shared = folders
        branches = [Path(folder) for folder, _, _ in os.walk(shared / "refs/heads")]
        refs = ("packed-refs", "logs/refs/stash", "reftable/tables.list")
        watched = [own / "HEAD", own / "reftable/tables.list", *(shared / each for each in refs), *branches]
        state = self._remembered("state", watched, self._read_state)
        staged = self.staged_changes(state.commit)
        is_few = staged is not None and len(staged) <= MAX_STAGED_CHANGES
        return state._replace(staged_changes=staged) if is_few else state

    def staged_changes(self, commit: str | None) -> StagedChanges | None:
        """How the index differs from a commit. None while it has unmerged paths."""
        folders = self.folders()
        if folders is None:
            return None
        return self._remembered("staged", [folders[0] / "index"], lambda: self._read_staged(commit), commit)

    def tip(self, branch: str) -> str | None:
        return self.ask("rev-parse", "--quiet", "--verify", f"refs/heads/{branch}")

    def stashes(self) -> list[str]:
        """All of them, newest first."""
        return (self.ask("rev-list", "--walk-reflogs", "refs/stash", "--") or "").split()

    def subjects(self, commits: list[str]) -> dict[str, str]:
        """By commit, in their order, without those that are gone."""
        options = ("--no-walk=unsorted", "--ignore-missing", "--format=%H %s")
        lines = self.git("rev-list", *options, *commits, "--").split("\n") if commits else []
        # Git puts a line of its own before each of ours.
        pairs = (line.partition(" ") for line in lines[1::2])
        return {commit: subject for commit, _, subject in pairs}

    def subject(self, commit: str) -> str:
        return self.subjects([commit]).get(commit, "")

    def has(self, object_id: str) -> bool:
        return self.ask("cat-file", "-e", object_id) is not None

    def has_other_worktrees(self) -> bool:
        lines = (self.ask("worktree", "list", "--porcelain") or "").splitlines()
        return sum(line.startswith("worktree ") for line in lines) > 1

    def operation(self) -> str | None:
        """The name of what is half done, such as a rebase."""
        folders = self.folders()
        found = (name for file, name in _OPERATIONS.items() if folders and (folders[0] / file).exists())
        return next(found, None)

    def has_unmerged_paths(self) -> bool:
        """Whether the index holds conflicts. Those of `git stash pop` come with no `operation`."""
        return bool(self.ask("ls-files", "--unmerged"))

    def tracked(self) -> list[str]:
        """The paths in the index, sorted."""

        def read() -> list[str]:
            return sorted(filter(None, (self.ask("ls-files", "-z") or "").split("\0")))

        folders = self.folders()
        return self._remembered("tracked", [folders[0] / "index"], read) if folders else []

    def last_tracked(self) -> list[str] | None:
        """What `tracked` gave last, which may be out of date."""
        known = self._known.get("tracked")
        return known[1] if known else None

    def excludes(self) -> list[bytes]:
        """The ignore files that are not below `top`: a worktree's share of its repository's, and the user's own."""
        folders = self.folders()
        config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git")
        shared = folders[1] if folders else self.top / ".git"
        configs = [shared / "config", config / "config", Path.home() / ".gitconfig"]
        with confined(None):  # a sandbox does not show the files that the user's config includes
            named = self._remembered(
                "excludes", configs, lambda: self.ask("config", "--path", "core.excludesFile")
            )
        files = [shared / "info/exclude"] if shared != self.top / ".git" else []
        files.append(self.top / named if named else config / "ignore")
        texts = []
        for file in files:
            with suppress(OSError):  # git goes on without it too
                texts += [file.read_bytes()] if file.is_file() else []
        return texts

    def folders(self) -> tuple[Path, Path] | None:
        """Its own git folder, and the one that its worktrees share. None if git does not take it for a repository."""

        def read() -> tuple[Path, Path] | None:
            lines = (self.ask("rev-parse", "--git-dir", "--git-common-dir") or "").splitlines()
            return (self.top / lines[0], self.top / lines[1]) if len(lines) == 2 else None

        link = self.top / ".git"
        return self._remembered("folders", [link if link.is_file() else link / "config"], read)

    def _read_state(self) -> GitState:
        newest = (
            "--sort=-committerdate",
            f"--count={MAX_TIPS}",
            "--format=%(objectname) %(refname:lstrip=2)",
        )
        lines = (self.ask("for-each-ref", *newest, "refs/heads") or "").splitlines()
        tips: dict[str, str | None] = {
            name: commit for commit, name in (line.split(" ", 1) for line in lines)
        }
        head = self.ask("symbolic-ref", "--quiet", "HEAD")
        branch = head and head.removeprefix("refs/heads/")
        commit = tips.get(branch or "") or self.ask("rev-parse", "--quiet", "--verify", "HEAD")
        if branch:
            tips[branch] = commit
        stashes = self.ask("rev-list", "--walk-reflogs", f"--max-count={MAX_STASHES}", "refs/stash", "--")
        return GitState(branch, commit, dict(sorted(tips.items())), (stashes or "").split())

    def _read_staged(self, commit: str | None) -> StagedChanges | None:
        base = commit or self.ask("hash-object", "-t", "tree", "--stdin")
        options = ("--cached", "--ita-invisible-in-index", "--ignore-submodules=none", "-z")
        listed = base and self.ask("diff-index", *options, base, "--")
        if listed is None:
            return None
        fields = listed.split("\0")[:-1]
        staged = {}
        for summary, path in zip(fields[::2], fields[1::2], strict=True):
            _, mode, _, object_id, status = summary.split()
            if status == "U":
                return None
            staged[path] = f"{mode} {object_id}"
        return staged

    def _remembered(self, name: str, files: Iterable[Path], read: Callable[[], T], *given: object) -> T:
        stamps = [*map(_stamp, files), *given]
        known = self._known.get(name)
        if known is None or known[0] != stamps:
            known = self._known[name] = stamps, read()
        value: T = known[1]
        return value


def repository_at(top: Path) -> Repository:
    sandbox = _sandbox.get()
    return _repository(top, sandbox and (sandbox.workspace, sandbox.repository))


@lru_cache(maxsize=256)
def _repository(top: Path, seen_from: object) -> Repository:
    """What git has said outside a sandbox is no answer in one, nor the other way round."""
    return Repository(top)


def forget_answers() -> None:
    _repository.cache_clear()


def repository_in(root: Path, path: str) -> Repository:
    """The one whose top is at a path of a workspace, such as `lib` or `..`."""
    return repository_at(Path(os.path.normpath(root / path)))


def top_around(folder: Path) -> Path | None:
    """The top of the repository that a folder is in."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def holds(tracked: list[str], path: str) -> bool:
    """Whether a sorted list of paths has `path`, or something below it."""

    def first_from(start: str) -> str:
        at = bisect_left(tracked, start)
        return tracked[at] if at < len(tracked) else ""

    return first_from(path) == path or first_from(f"{path}/").startswith(f"{path}/")


def _stamp(file: Path) -> object:
    """Equal to no other if the file is so fresh that it could change again unseen."""
    now = time.time_ns()
    try:
        return settled_stamp(file.stat(), now) or object()
    except OSError:
        return None
