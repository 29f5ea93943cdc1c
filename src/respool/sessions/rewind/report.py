"""What a rewind did or would do, in words for its caller."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal

from respool.errors import Conflict
from respool.workspace.changes import Change, ConflictReason, Delta, Move, Plan, ancestors, is_folder, shown
from respool.workspace.snapshots import Snapshots


@dataclass(frozen=True, slots=True)
class MovedFile:
    """Only a dry run has patches."""

    path: str
    action: Literal["create", "restore", "delete"]
    patch: str | None = None


@dataclass(frozen=True, slots=True)
class FileConflict:
    path: str
    reason: ConflictReason


@dataclass(frozen=True, slots=True)
class Rewound:
    """What a rewind did or would do. The discarded runs may have changed `uncovered`, which no snapshot holds."""

    files: list[MovedFile]
    conflicts: list[FileConflict]
    uncovered: list[str]
    undo_checkpoint_id: int | None = None


def report(plan: Plan, moves: Sequence[Move]) -> Rewound:
    """A folder that only comes or goes with its files is not listed."""
    around = {folder for move in moves for folder in ancestors(move.path)}
    listed = (move for move in moves if move.path not in around or not _is_only_a_folder(move))
    return Rewound(
        files=[MovedFile(shown(move.path), move.action) for move in listed],
        conflicts=[FileConflict(shown(conflict.path), conflict.reason) for conflict in plan.conflicts],
        uncovered=[shown(path) for path in plan.uncovered],
    )


async def preview(snapshots: Snapshots, plan: Plan, moves: Sequence[Move]) -> Rewound:
    """Conflicting paths get no patch, since we do not hold what is in them now."""
    delta = Delta([Change(move.path, move.current, move.target) for move in plan.moves], [])
    patches = {shown(each.path): each.patch for each in await snapshots.patches(delta)}
    result = report(plan, moves)
    return replace(result, files=[replace(file, patch=patches.get(file.path)) for file in result.files])


def conflict_error(plan: Plan) -> Conflict:
    conflicts = report(plan, ()).conflicts
    others = f" and {len(conflicts) - 1} more" if len(conflicts) > 1 else ""
    message = f"Someone else changed {conflicts[0].path}{others}. Set `on_conflict` to `skip` or `overwrite`."
    error = Conflict(message, param="on_conflict", code="rewind_conflict")
    error.details["conflicts"] = [asdict(conflict) for conflict in conflicts]
    return error


def _is_only_a_folder(move: Move) -> bool:
    return is_folder(move.current or move.target) and None in (move.current, move.target)
