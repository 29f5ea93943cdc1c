"""Keeps a SQLite database together with its journal. One that meets a journal of another time is corrupted."""

import re
from dataclasses import replace

from respool.workspace.changes import ConflictReason, Move, PathConflict, Plan
from respool.workspace.disk import Disk

_JOURNAL = re.compile(r"(?<=[^/])-(wal|shm|journal)$")


def kept_together(disk: Disk, plan: Plan) -> Plan:
    """The plan in which a database and its journals all move, are all conflicts, or are all left and named."""
    uncovered = {_database_of(path) for path in plan.uncovered}
    reasons = {_database_of(conflict.path): conflict.reason for conflict in plan.conflicts}
    planned = {move.path for move in plan.resolved("overwrite")}
    moves: list[Move] = []
    conflicts, left = list(plan.conflicts), list(plan.uncovered)
    for move in plan.moves:
        database = _database_of(move.path)
        # Whatever is only renamed stays as it is, and a rename has two ends.
        if any(node and node.identity for node in (move.current, move.target)):
            moves.append(move)
        elif database in uncovered and move.path not in plan.uncovered:
            left.append(move.path)
        elif reason := reasons.get(database) or _in_use(disk, move, planned):
            conflicts.append(PathConflict(move.path, reason, move))
        else:
            moves.append(move)
    return replace(plan, moves=tuple(moves), conflicts=tuple(conflicts), uncovered=tuple(left))


def _database_of(path: str) -> str:
    return _JOURNAL.sub("", path)


def _in_use(disk: Disk, move: Move, planned: set[str]) -> ConflictReason | None:
    """A log that the runs did not write has someone else's changes to the database."""
    log = f"{move.path}-wal"
    probe = disk.probe(log) if move.current and log not in planned else None
    return "changed_since" if probe and probe.status.st_size else None
