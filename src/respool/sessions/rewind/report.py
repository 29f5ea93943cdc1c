"""What a rewind or a merge did or would do, in words for its caller."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Literal

from respool.errors import Conflict
from respool.history.runs import Notice
from respool.workspace.branches import GitPlan, RepositoryChange
from respool.workspace.changes import (
    ConflictReason,
    FilePatch,
    Move,
    Plan,
    ancestors,
    is_folder,
    is_unknown,
    join,
    shown,
)
from respool.workspace.snapshots import Snapshots

WhyUncovered = Literal["not_held", "hard_link", "outside_workspace"]

_EXPLANATIONS: dict[ConflictReason, str] = {
    "after_crash": "{path} changed after the server had stopped, so that may not have been the run",
    "not_held": "No snapshot holds {path}, so it cannot be put back",
    "may_be_last_copy": "{path} may be all that is left of a file that no snapshot holds",
}


@dataclass(frozen=True, slots=True)
class MovedFile:
    """Only a dry run has patches."""

    path: str
    action: Literal["create", "restore", "delete"]
    patch: str | None = None
    moved_from: str | None = None
    secret: bool = False
    notes: tuple[str, ...] = ()
    readable_patch: str | None = None


@dataclass(frozen=True, slots=True)
class FileConflict:
    path: str
    reason: ConflictReason
    message: str | None = None


@dataclass(frozen=True, slots=True)
class GitReport:
    """What differs in branches and commits, for each repository in or around the workspace."""

    repositories: list[RepositoryChange]


@dataclass(frozen=True, slots=True)
class Rewound:
    """What a rewind did or would do. The discarded runs may have changed `uncovered`, which it cannot take back."""

    files: list[MovedFile]
    conflicts: list[FileConflict]
    uncovered: list[str]
    undo_checkpoint_id: int | None = None
    why_uncovered: dict[str, WhyUncovered] = field(default_factory=dict)
    git: GitReport | None = None
    warnings: list[Notice] = field(default_factory=list)
    discarded_turns: int = 0
    # Only a dry run has these, since a real result is stored.
    discarded_prompts: list[str] = field(default_factory=list)
    plan: str | None = None
    run_uid: str | None = None  # of the input that came with the rewind


def report(plan: Plan, moves: Sequence[Move], git: GitPlan) -> Rewound:
    """A folder that only comes or goes with its files is not listed, nor is the path that a rename leaves."""
    around = {folder for move in moves for folder in ancestors(move.path)}
    sources = {move.current.identity: move.path for move in moves if move.current and move.current.identity}
    files = []
    for move in moves:
        is_implied = move.path in around and _is_only_a_folder(move)
        if not (is_implied or (move.target is None and is_unknown(move.current))):
            source = sources.get(move.target.identity) if move.target else None
            files.append(
                MovedFile(shown(move.path), move.action, None, source and shown(source), move.is_secret)
            )
    why: dict[str, WhyUncovered] = {shown(path): "hard_link" for path in plan.hard_linked}
    why |= {
        shown(path): "outside_workspace" if path.startswith("../") else "not_held" for path in plan.uncovered
    }
    conflicts = [
        FileConflict(shown(join(each.path, ".git")), each.reason, each.message) for each in git.conflicts
    ]
    conflicts += [FileConflict(shown(each.path), each.reason) for each in plan.conflicts]
    told = GitReport(git.changes) if git.changes else None
    return Rewound(files, conflicts, sorted(why), None, why, told, git.warnings)


async def with_patches(
    snapshots: Snapshots, result: Rewound, moves: Sequence[Move], now_id: int | None
) -> Rewound:
    """`now_id` is a snapshot of the folder as it is, if some of the moves overwrite a conflict."""
    patches = {shown(each.path): each for each in await snapshots.patches_of_moves(moves, now_id)}
    return replace(result, files=[_with_patch(file, patches.get(file.path)) for file in result.files])


def _with_patch(file: MovedFile, made: FilePatch | None) -> MovedFile:
    if made is None:
        return file
    return replace(
        file, patch=made.patch, secret=made.is_secret, notes=made.notes, readable_patch=made.readable_patch
    )


def conflict_error(result: Rewound, code: str) -> Conflict:
    conflicts = result.conflicts
    error = Conflict(_advice(conflicts), param="on_conflict", code=code)
    error.details["conflicts"] = [asdict(conflict) for conflict in conflicts]
    if result.git:
        error.details["git"] = asdict(result.git)
    return error


def _advice(conflicts: list[FileConflict]) -> str:
    """About the gravest of them."""
    first = next((each for each in conflicts if each.message or each.reason == "not_held"), conflicts[0])
    if first.message:
        back = (
            ' Pass `git: "restore"` to take back a switch that a run made.'
            if first.reason == "git_branch"
            else ""
        )
        return f"{first.message}{back} To move only the files all the same, set `on_conflict` to `overwrite`."
    others = f" and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
    explanation = _EXPLANATIONS.get(first.reason)
    cause = (
        explanation.format(path=first.path) if explanation else f"Someone else changed {first.path}{others}"
    )
    return f"{cause}. Set `on_conflict` to `skip` or `overwrite`."


def _is_only_a_folder(move: Move) -> bool:
    return is_folder(move.current or move.target) and None in (move.current, move.target)
