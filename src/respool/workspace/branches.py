"""What a rewind means for git: what differs in branches and commits, and whether going back is safe."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from respool.history.runs import Notice
from respool.workspace import deleted_refs, moved_repositories, staging
from respool.workspace.changes import ConflictReason, GitMove, GitState, Repositories, Step, is_within, shown
from respool.workspace.deleted_refs import DeletedRef
from respool.workspace.dropped_commits import DroppedCommits
from respool.workspace.git import Repository, repository_in
from respool.workspace.git_obstacles import GitObstacles
from respool.workspace.git_steps import RepositoryStep

MAX_LISTED_COMMITS = 50


@dataclass(frozen=True, slots=True)
class GitCommit:
    id: str
    subject: str


@dataclass(frozen=True, slots=True)
class RepositoryChange:
    """How a repository stands against the point that a rewind goes to.

    `commits` were made since, and stay on their branch unless it is `restored`. `stashes` always stay.
    """

    path: str
    branch: str | None
    commit: str | None
    target_branch: str | None
    target_commit: str | None
    commits: list[GitCommit]
    stashes: list[GitCommit]
    restored: bool


class GitConflict(NamedTuple):
    """Why the files of the repository at `path` should not simply be rewound."""

    path: str
    reason: ConflictReason
    message: str


class GitStep(NamedTuple):
    """The repositories at the two ends of a step."""

    step: Step
    start: Repositories
    end: Repositories


@dataclass(slots=True)
class GitPlan:
    """What there is to say about git, and what would be done to it."""

    changes: list[RepositoryChange] = field(default_factory=list)
    conflicts: list[GitConflict] = field(default_factory=list)
    moves: list[GitMove] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)


def plan(
    root: Path, steps: Sequence[GitStep], runs: Sequence[GitStep], paths: Sequence[str], *, restores: bool
) -> GitPlan:
    """Compare each repository that the steps changed, or in which the rewind would change one of `paths`.

    `runs` are all the steps that would take back the session's runs: they tell which commits those made.
    """
    result = GitPlan()
    states = [state for each in steps for state in (each.start, each.end)]
    moved = moved_repositories.find(root, states, set(paths))
    for source, path in moved.items():
        _describe_moved(result, root, source, path, steps, paths)
    lasting = {path for each in steps for path in each.start.keys() & each.end.keys()}
    for path in sorted(lasting - moved.keys()):
        repository = repository_in(root, path)
        was_changed = any(map(_is_a_change, _steps_in(path, steps)))
        is_concerned = was_changed or any(covers(path, each) for each in paths)
        if is_concerned and (now := repository.state()):
            _Comparison(repository, root, path, now, steps, runs).add_to(result, paths, restores=restores)
    return result


def _describe_moved(
    result: GitPlan, root: Path, source: str, path: str, steps: Sequence[GitStep], paths: Sequence[str]
) -> None:
    """Say how a repository that goes from `source` back to `path` differs. Nothing in it is restored."""
    repository, rename = (
        repository_in(root, source),
        partial(moved_repositories.renamed, old=source, new=path),
    )
    runs = [GitStep(step, rename(start), rename(end)) for step, start, end in steps if step.git == "run"]
    now, own = repository.state(), _steps_in(path, runs)
    if now is None or not own:
        return
    found = GitPlan()
    _Comparison(repository, root, path, now, runs, ()).add_to(found, paths, restores=False)
    result.changes += found.changes
    result.warnings += moved_repositories.notices(source, path, now, own[-1].end) + found.warnings
    for conflict in found.conflicts:
        if conflict.reason == "git_in_progress":
            result.conflicts += [
                conflict._replace(path=source),
                conflict,
            ]  # so that skipping leaves both ends


def covers(repository: str, path: str) -> bool:
    """Whether a path of the workspace is in a repository."""
    return repository.partition("/")[0] == ".." or is_within(path, repository)


class _Comparison:
    """One repository as it is now, against where some steps would leave it."""

    def __init__(
        self,
        repository: Repository,
        root: Path,
        path: str,
        now: GitState,
        steps: Sequence[GitStep],
        runs: Sequence[GitStep],
    ) -> None:
        self._git, self._root, self._path, self._now = repository, root, path, now
        self._steps = _steps_in(path, steps)
        self._runs = [each for each in _steps_in(path, [*runs, *steps]) if each.step.doubtful is None]
        self._target = self._steps[-1].end
        self._tips = self._tips_to_move()

    def add_to(self, result: GitPlan, paths: Sequence[str], *, restores: bool) -> None:
        now, target = self._now, self._target
        differs = bool(self._tips) or (now.branch, now.commit) != (target.branch, target.commit)
        deleted = deleted_refs.deleted_in(self._git, self._steps)
        # What a rewind did to git is undone with it.
        is_wanted = restores or any(step.git == "rewind" for step, _, _ in self._steps)
        put_back = [each for each in deleted if is_wanted and self._can_put_back(each)]
        move = self._move(put_back)
        restores = is_wanted and (differs or _moves_more_than_head(move))
        conflict = self._conflict(restores)
        if conflict:
            result.conflicts.append(GitConflict(self._path, *conflict))
            put_back = []
        elif restores:
            result.moves.append(move)
        result.warnings += deleted_refs.notices(self._git, self._path, deleted, put_back)
        result.warnings += self._staging_notices(paths, move if restores and not conflict else None)
        stashes = self._stashes()
        if differs or stashes:
            result.changes.append(self._change(stashes, is_restored=differs and restores and not conflict))

    def _can_put_back(self, ref: DeletedRef) -> bool:
        return ref.branch in self._tips or deleted_refs.can_put_back(self._git, ref)

    def _move(self, put_back: Sequence[DeletedRef]) -> GitMove:
        now, target = self._now, self._target
        tips = {each.branch: each.commit for each in put_back if each.branch} | self._tips
        removed = deleted_refs.stashes_to_remove(self._git, self._steps)
        added = [each.commit for each in put_back if each.branch is None]
        tips_now = {name: self._tip(name) for name in tips}
        staged = staging.taken_back(self._git, now.staged_changes, self._steps)
        current = GitState(now.branch, now.commit, tips_now, removed, None, now.staged_changes)
        wanted = GitState(target.branch, target.commit, tips, added, target.staged, staged)
        return GitMove(self._path, current, wanted)

    def _staging_notices(self, paths: Sequence[str], move: GitMove | None) -> list[Notice]:
        staged = move.target.staged_changes if move else None
        if staged is None:
            staged = self._git.staged_changes(self._now.commit)
        if not staged:
            return []
        moved = [os.path.relpath(self._root / each, self._git.top) for each in paths]
        return staging.notices(self._path, staged, self._steps, moved)

    def _change(self, stashes: list[GitCommit], *, is_restored: bool) -> RepositoryChange:
        now, target = self._now, self._target
        return RepositoryChange(
            path=shown(self._path) or ".",
            branch=now.branch and shown(now.branch),
            commit=now.commit,
            target_branch=target.branch and shown(target.branch),
            target_commit=target.commit,
            commits=self._described(self._dropped().listed()[:MAX_LISTED_COMMITS]),
            stashes=stashes,
            restored=is_restored,
        )

    def _tips_to_move(self) -> dict[str, str | None]:
        """A branch that a run was not on is not its doing: other worktrees share them."""
        wanted: dict[str, str | None] = {}
        for step, start, end in self._steps:
            names = end.tips if step.git == "rewind" else filter(None, [start.branch, end.branch])
            for name in names:
                if name in end.tips and end.tips[name] != start.tips.get(name):
                    wanted[name] = end.tips[name]
        if self._target.branch:
            wanted[self._target.branch] = self._target.commit
        return {name: commit for name, commit in wanted.items() if commit != self._tip(name)}

    def _dropped(self) -> DroppedCommits:
        tips = {name: commit for name, commit in self._tips.items() if not self._was_put_back(name)}
        return DroppedCommits(self._git, self._now, self._target, tips)

    def _was_put_back(self, branch: str) -> bool:
        """Whether a branch that is to go is only there because a rewind made it. Its commits are older than that."""
        if self._tips[branch] is not None or branch == self._target.branch:
            return False
        rewinds = [each for each in self._steps if each.step.git == "rewind"]
        return any(each.start.tips.get(branch) == self._tip(branch) for each in rewinds)

    def _tip(self, branch: str) -> str | None:
        return self._now.tips.get(branch) or self._git.tip(branch)

    def _conflict(self, restores: bool) -> tuple[ConflictReason, str] | None:
        obstacles = GitObstacles(self._git, self._root, self._now, self._steps, self._tips)
        found = obstacles.first(restores=restores)
        if found or not restores:
            return found
        return self._dropped().objection(self._runs)

    def _stashes(self) -> list[GitCommit]:
        """Those that the runs made, and that are still there. Each goes by the name that `git stash` takes."""
        runs = [each for each in self._steps if each.step.git != "rewind"]
        made = {each for _, start, end in runs for each in set(start.stashes) - set(end.stashes)}
        names = {
            commit: f"stash@{{{number}}}" for number, commit in enumerate(self._now.stashes) if commit in made
        }
        return [GitCommit(names[each.id], each.subject) for each in self._described(list(names))]

    def _described(self, commits: list[str]) -> list[GitCommit]:
        return [GitCommit(commit, shown(subject)) for commit, subject in self._git.subjects(commits).items()]


def _is_a_change(step: RepositoryStep) -> bool:
    has_lost_a_branch = bool(step.end.tips.keys() - step.start.tips.keys())
    return has_lost_a_branch or _own(step.start) != _own(step.end)


def _moves_more_than_head(move: GitMove) -> bool:
    current, target = move.current, move.target
    moves_index = target.staged_changes not in (None, current.staged_changes)
    return moves_index or bool(target.tips or target.stashes or current.stashes)


def _own(state: GitState) -> GitState:
    """Without the branches that it is not on."""
    return state if state.staged else state._replace(tips={})


def _steps_in(path: str, steps: Sequence[GitStep]) -> list[RepositoryStep]:
    """Those that have a repository at `path` at both ends."""
    return [
        RepositoryStep(step, start[path], end[path])
        for step, start, end in steps
        if path in start and path in end
    ]
