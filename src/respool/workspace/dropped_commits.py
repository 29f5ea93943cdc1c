"""The commits that moving a repository back would take off their branches, and whether that may be done."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from respool.workspace.changes import ConflictReason, GitState
from respool.workspace.git import Repository
from respool.workspace.git_steps import RepositoryStep


@dataclass(frozen=True, slots=True)
class DroppedCommits:
    """What is left behind if HEAD goes to `target`, and each branch in `tips` to its commit there."""

    repository: Repository
    now: GitState
    target: GitState
    tips: Mapping[str, str | None]

    def listed(self, *unless_on: str) -> list[str]:
        """The commits that would leave their branch, or a detached HEAD. Newest first."""
        commits: list[str] = []
        for tip, bases in self._ranges():
            found = self.repository.ask("rev-list", tip, "--not", *filter(None, bases), *unless_on, "--")
            commits += (found or "").split()
        return list(dict.fromkeys(commits))

    def objection(self, runs: Sequence[RepositoryStep]) -> tuple[ConflictReason, str] | None:
        """Why one of them has to stay. `runs` tell which commits the session made."""
        dropped = self.listed()
        if not dropped:
            return None
        made = self._made_by(runs)
        # What a run made or pulled has to pass the checks, wherever else it is.
        brought = self._made_by([each for each in runs if each.step.git == "run"])
        built_on = self._on_other_branches() - brought
        dropped = [each for each in dropped if each not in built_on]
        unpushed = set(self.listed("--remotes"))
        outcome = "so its branch is not moved back."
        if pushed := [each for each in dropped if each not in unpushed]:
            return "git_pushed", f"The commit {pushed[0][:7]} is on a remote, {outcome}"
        if foreign := [each for each in dropped if each not in made]:
            return "git_not_ours", f"No run of this session made the commit {foreign[0][:7]}, {outcome}"
        return None

    def _ranges(self) -> list[tuple[str, list[str | None]]]:
        """Each commit that a branch or HEAD would leave, with the revisions that it would not."""
        ranges = [(self.repository.tip(name), [commit]) for name, commit in self.tips.items()]
        if self.now.branch is None:
            ranges.append((self.now.commit, [self.target.commit, "--branches", "--remotes", "--tags"]))
        return [(tip, bases) for tip, bases in ranges if tip]

    def _on_other_branches(self) -> set[str]:
        """Those that stay on a branch, as the base of a rebase does.

        A tip never counts: unless a run made it, someone else may have put the branch there on purpose.
        """
        unmoved = [*(f"--exclude={name}" for name in self.tips), "--branches"]
        staying = set(self.listed()) - set(self.listed(*unmoved))
        return staying - {tip for tip, _ in self._ranges()}

    def _made_by(self, runs: Sequence[RepositoryStep]) -> set[str]:
        made: set[str] = set()
        for step, after, before in runs:
            new = {after.commit, after.tips.get(before.branch or "")}
            if step.git == "rewind":
                new.update(after.tips.values())
            old = {before.commit, *before.tips.values()}
            if new - old - {None}:
                revisions = "\n".join([*filter(None, new), *(f"^{commit}" for commit in old if commit)])
                found = self.repository.git(
                    "rev-list", "--ignore-missing", "--stdin", stdin=revisions.encode()
                )
                made.update(found.split())
        return made
