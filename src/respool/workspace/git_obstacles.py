"""What in the state of a repository keeps its files, or its HEAD, from simply going back."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from respool.workspace.changes import ConflictReason, GitState, shown
from respool.workspace.git import Repository
from respool.workspace.git_steps import RepositoryStep


class GitObstacles:
    """The checks of one repository. `tips` are the branches that restoring would move."""

    def __init__(
        self,
        repository: Repository,
        root: Path,
        now: GitState,
        steps: Sequence[RepositoryStep],
        tips: Mapping[str, str | None],
    ) -> None:
        self._git, self._root, self._now = repository, root, now
        self._steps, self._tips = steps, tips
        self._target = steps[-1].end

    def first(self, *, restores: bool) -> tuple[ConflictReason, str] | None:
        now, target = self._now, self._target
        if operation := self._git.operation():
            return "git_in_progress", f"A {operation} is in progress. Finish it or abort it first."
        if self._git.has_unmerged_paths():
            return "git_in_progress", "Git has unmerged paths. Resolve them or run `git reset` first."
        if other := self._switched_by_hand():
            advice = "A run did not make that switch, so switch back yourself."
            return "git_branch", f"Git is on {_name(now)}, and those turns were on {_name(other)}. {advice}"
        if not restores:
            is_crossing = now.branch != target.branch
            return (
                ("git_branch", f"Git is on {_name(now)}, and was on {_name(target)}.")
                if is_crossing
                else None
            )
        if obstacle := self._block():
            return "git_blocked", obstacle
        return None

    def _switched_by_hand(self) -> GitState | None:
        """A state on another branch that no step leads to from here. The files of that switch would not go back."""
        states = [self._now, *(state for _, start, end in self._steps for state in (start, end))]
        gaps = list(pairwise(states))[::2]
        gaps += [(start, end) for step, start, end in self._steps if step.doubtful is not None]
        for one, other in gaps:
            if one.branch != other.branch and one.commit != other.commit:
                return one if other.branch == self._now.branch else other
        return None

    def _block(self) -> str | None:
        now, target = self._now, self._target
        for commit in filter(None, [target.commit, *self._tips.values()]):
            if not self._git.has(commit):
                return f"The commit {commit[:7]} is no longer in the repository."
        lines = (self._git.ask("worktree", "list", "--porcelain") or "").splitlines()
        for branch in {target.branch, *self._tips} - {now.branch}:
            if f"branch refs/heads/{branch}" in lines:
                return f"The branch {shown(branch or '')} is checked out in another worktree."
        is_around = self._root != self._git.top and self._root.is_relative_to(self._git.top)
        if is_around and now.branch != target.branch and now.commit and target.commit:
            outside = f":(exclude,literal){self._root.relative_to(self._git.top)}"
            if self._git.git("diff-tree", "-r", "--name-only", now.commit, target.commit, "--", outside):
                return f"{_name(target)} also differs outside the workspace, so switch back yourself."
        return None


def _name(state: GitState) -> str:
    return f"the branch {shown(state.branch)}" if state.branch else f"the commit {(state.commit or '')[:7]}"
