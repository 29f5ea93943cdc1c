"""Plans a restore: from steps between snapshots and the folder as it is, to safe moves and conflicts."""

import os
import stat
from dataclasses import dataclass, replace

from respool.config.limits import SnapshotSettings
from respool.workspace import databases, ignoring, last_copies, unheld
from respool.workspace.changes import (
    ConflictReason,
    FileNode,
    Kind,
    Move,
    PathConflict,
    Plan,
    SkipReason,
    ancestors,
    is_file,
    is_folder,
    split,
    unknown,
)
from respool.workspace.disk import Blocked, Disk, is_locked
from respool.workspace.unheld import LeftOutPaths, Rename, Steps

_NEW_FOLDER = FileNode(Kind.FOLDER, 0o755)


@dataclass(slots=True)
class _NetChange:
    """What the steps do to one path."""

    expected: FileNode | None
    target: FileNode | None
    doubt: ConflictReason | None = None
    last_folder: FileNode | None = None
    is_kept: bool = False  # a folder that the steps remove, and that has to hold something all the same


def plan(disk: Disk, steps: Steps, caps: SnapshotSettings, left_out: LeftOutPaths | None = None) -> Plan:
    """The moves that take the folder through `steps`."""
    planned = databases.kept_together(
        disk, _with_whole_renames(disk, steps, caps, left_out or LeftOutPaths())
    )
    return replace(
        planned,
        conflicts=tuple(sorted(planned.conflicts, key=lambda conflict: conflict.path)),
        uncovered=tuple(sorted(planned.uncovered)),
        hard_linked=tuple(
            move.path for move in planned.resolved("overwrite") if _has_other_names(disk, move)
        ),
    )


def _with_whole_renames(disk: Disk, steps: Steps, caps: SnapshotSettings, left_out: LeftOutPaths) -> Plan:
    """Plan again without each rename of which only one end can be made, until there is none."""
    secret = frozenset(path for _, delta in steps for path in delta.secret)
    barred: set[str] = set()
    while True:
        found = unheld.locate(disk, steps, barred)
        written_in = {
            path
            for path in left_out.at_any_time
            if disk.was_written_in(found.place_of(path), left_out.since_ms, caps.max_files)
        }
        last = last_copies.find(disk, steps, found, written_in, ignoring.rules_of(caps.rebuildable))
        planned = _Planner(
            disk, _net_changes(steps, found.renames, last.copies), found.renames, secret
        ).plan()
        safe = {move.path for move in planned.moves}
        failed = {path for path, rename in found.renames.items() if not {path, rename.source} <= safe}
        if not failed:
            break
        barred |= failed
    lost = (last.lost | barred | found.stuck) - {conflict.path for conflict in planned.conflicts}
    gone = {path for path in left_out.at_target if disk.probe(found.place_of(path)) is None}
    return replace(
        planned,
        conflicts=(*planned.conflicts, *(PathConflict(path, "not_held", None) for path in lost)),
        uncovered=tuple(unheld.uncovered(steps, found) | written_in | gone),
    )


def _net_changes(steps: Steps, renames: dict[str, Rename], copies: set[str]) -> dict[str, _NetChange]:
    changes: dict[str, _NetChange] = {}
    for step, delta in steps:
        for path, before, after in delta.changes:
            change = changes.setdefault(path, _NetChange(before, before))
            if change.target != before:
                change.doubt = "changed_between"
            elif step.contested is True or path in (step.contested or ()):
                change.doubt = change.doubt or "contested"
            elif path in (step.doubtful or ()):
                change.doubt = change.doubt or "after_crash"
            elif path in copies:
                change.doubt = change.doubt or "may_be_last_copy"
            change.target = after
            change.last_folder = before if is_folder(before) else change.last_folder
    # What is below a folder that is renamed goes with it.
    sources = {rename.source for rename in renames.values()}
    if sources:
        changes = {path: change for path, change in changes.items() if sources.isdisjoint(ancestors(path))}
    changes |= {rename.source: _NetChange(rename.node, rename.successor) for rename in renames.values()}
    for path, rename in renames.items():
        changes[path] = _NetChange(
            changes[path].expected if path in sources else rename.occupant, rename.node
        )
    _keep_needed_folders(changes)
    return changes


def _has_other_names(disk: Disk, move: Move) -> bool:
    probe = disk.probe(move.path) if is_file(move.current) and is_file(move.target) else None
    return probe is not None and probe.status.st_nlink > 1


def _keep_needed_folders(changes: dict[str, _NetChange]) -> None:
    """One step may remove a folder in which another puts back someone else's file. That folder stays."""
    for path in [path for path, change in changes.items() if change.target]:
        for folder in ancestors(path):
            if (change := changes.get(folder)) and change.target is None:
                change.target, change.is_kept = change.last_folder or _NEW_FOLDER, True


class _Planner:
    """Compares each path's net change with the disk, and sorts it into a move or a conflict."""

    def __init__(
        self, disk: Disk, changes: dict[str, _NetChange], renames: dict[str, Rename], secret: frozenset[str]
    ) -> None:
        self._disk, self._changes, self._secret = disk, changes, secret
        self._leaving = {rename.source: rename.node for rename in renames.values()}
        self._moves: dict[str, Move] = {}
        self._conflicts: dict[str, ConflictReason] = {}
        self._followers: set[str] = set()

    def plan(self) -> Plan:
        paths = sorted(self._changes)  # a folder sorts before what is in it
        for path in paths:
            self._add(path, self._changes[path])
        for path in reversed(paths):
            if (move := self._moves.get(path)) and is_folder(move.current) and not is_folder(move.target):
                self._settle_removal(move)
        self._settle_kept_folders()
        return Plan(
            moves=tuple(move for path, move in self._moves.items() if self._is_clean(path)),
            conflicts=tuple(
                PathConflict(path, reason, self._moves.get(path))
                for path, reason in sorted(self._conflicts.items())
            ),
            uncovered=(),
            followers=tuple(self._moves[path] for path in sorted(self._followers)),
        )

    def _add(self, path: str, change: _NetChange) -> None:
        move, has_folder = self._move(path, change.target)
        came_and_went = change.expected is None and change.target is None
        if move.current == move.target or (came_and_went and move.current == unknown(SkipReason.BEHIND_LINK)):
            return
        reason = "changed_since" if move.current != change.expected else change.doubt
        if reason:
            self._conflicts[path] = reason
        if move.target and self._is_below_a_file(path):
            self._conflicts.setdefault(path, "no_folder")
            return
        self._moves[path] = move
        if move.target and not has_folder and not self._is_clean(split(path)[0]):
            self._conflicts.setdefault(path, "no_folder")
            self._make_missing_folders(path)

    def _move(self, path: str, target: FileNode | None) -> tuple[Move, bool]:
        """The move from what is there now, and whether the folder around it exists."""
        try:
            with self._disk.folder(split(path)[0]) as fd:
                mode = stat.S_IMODE(os.fstat(fd).st_mode)
                current = self._leaving.get(path) or self._disk.read(fd, path)[0]
                return Move(
                    path, current, target, mode if is_locked(mode) else None, path in self._secret
                ), True
        except Blocked as blocked:
            # A link that the steps know of is just a thing in the folder's place. Any other may hide the path.
            is_known_link = blocked.reason is SkipReason.BEHIND_LINK and blocked.path in self._changes
            current = unknown(blocked.reason) if blocked.reason and not is_known_link else None
            return Move(path, current, target, is_secret=path in self._secret), False

    def _is_below_a_file(self, path: str) -> bool:
        around = (self._changes.get(folder) for folder in ancestors(path))
        return any(change and not is_folder(change.target) for change in around)

    def _make_missing_folders(self, path: str) -> None:
        for folder in ancestors(path):
            if folder in self._moves:
                return
            move, _ = self._move(folder, _NEW_FOLDER)
            if move.current:
                return
            self._moves[folder] = move
            self._followers.add(folder)

    def _settle_removal(self, move: Move) -> None:
        """A folder can go only if all that is in it goes."""
        try:
            contents = self._disk.contents(move.path)
        except Blocked:
            contents = None
        is_emptied = contents is not None and all(path in self._moves for path in contents)
        if is_emptied and all(map(self._is_clean, contents or ())):
            return
        if move.target:
            self._conflicts.setdefault(move.path, "not_empty")
        elif not is_emptied:
            del self._moves[move.path]
            if is_folder(self._changes[move.path].expected):
                self._conflicts.pop(move.path, None)
        elif move.path not in self._conflicts:
            self._followers.add(move.path)

    def _settle_kept_folders(self) -> None:
        """A folder that is made only for the sake of conflicts follows them."""
        kept = {path for path, move in self._moves.items() if self._is_kept(path) and move.current is None}
        wanted = (path for path, move in self._moves.items() if move.target and self._is_clean(path))
        needed = {folder for path in wanted if path not in kept for folder in ancestors(path)}
        self._followers |= kept - needed - self._conflicts.keys()

    def _is_kept(self, path: str) -> bool:
        return path in self._changes and self._changes[path].is_kept

    def _is_clean(self, path: str) -> bool:
        return path in self._moves and path not in self._conflicts and path not in self._followers
