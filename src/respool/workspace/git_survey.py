"""What a walk needs to know of a workspace's repositories. Git answers in a thread, so that the walk need not wait."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from pathlib import Path
from typing import TypeVar

from respool.workspace import git
from respool.workspace.changes import GitState

T = TypeVar("T")


class WrongGuess(Exception):
    """Git has begun to track a path that the walk took for untracked, so the walk has to be made again."""


class GitSurvey:
    """The questions of one walk. A repository goes by the path of its top in the workspace."""

    def __init__(self, root: Path, *, may_guess: bool) -> None:
        self._root, self._may_guess = root, may_guess
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="git")
        self._states: dict[str, Future[GitState | None]] = {}
        self._tracked: dict[str, Future[list[str]]] = {}
        self._last_tracked: dict[str, list[str] | None] = {}
        self._guesses: list[tuple[str, str]] = []

    def note(self, top: str) -> git.Repository:
        """Begin to read a repository's state."""
        repository = git.repository_in(self._root, top)
        if repository.folders():
            self._states[top] = self._start(repository.state)
        return repository

    def is_tracked(self, top: str, path: str) -> bool:
        """Only a no is ever guessed, since a wrong yes would store a file that is not to be held."""
        if top not in self._tracked:
            repository = git.repository_in(self._root, top)
            self._last_tracked[top] = repository.last_tracked() if self._may_guess else None
            self._tracked[top] = self._start(repository.tracked)
        answer, last = self._tracked[top], self._last_tracked[top]
        if answer.done() or last is None or git.holds(last, path):
            return git.holds(answer.result(), path)
        self._guesses.append((top, path))
        return False

    def finish(self) -> dict[str, GitState]:
        """Wait for git, check the guesses, and return the state of each repository."""
        if any(git.holds(self._tracked[top].result(), path) for top, path in self._guesses):
            raise WrongGuess
        states = {top: answer.result() for top, answer in self._states.items()}
        return {top: state for top, state in states.items() if state}

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _start(self, question: Callable[[], T]) -> Future[T]:
        return self._thread.submit(copy_context().run, question)  # the context has the sandbox
