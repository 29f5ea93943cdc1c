"""What a restore can do about things that no snapshot holds: rename them back, or keep what may be left of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from respool.config.limits import SnapshotSettings
from respool.workspace import ignoring
from respool.workspace.changes import (
    Change,
    Delta,
    FileNode,
    Move,
    SkipReason,
    Step,
    ancestors,
    is_file,
    is_folder,
    is_unknown,
    split,
)
from respool.workspace.disk import Disk

Steps = Sequence[tuple[Step, Delta]]

# A file's time of birth comes from a clock that lags ours by up to a tick.
_CLOCK_LAG_MS = 50


@dataclass(frozen=True, slots=True)
class Rename:
    """Something that is not held, and is at `source` now. `occupant` is a held file that has taken its place."""

    source: str
    node: FileNode
    occupant: FileNode | None
    successor: FileNode | None  # the held file that belongs at `source`


@dataclass(slots=True)
class Unheld:
    """Where the things are that the steps should end with, and that no snapshot holds. All go by their old path."""

    renames: dict[str, Rename] = field(default_factory=dict)
    missing: dict[str, FileNode] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)  # paths that end up just as they were, and need no mention

    def add_rename(self, source: Change, target: Change, node: FileNode) -> None:
        self.renames[target.path] = Rename(source.path, node, _if_held(target.before), _if_held(source.after))
        if node == target.after:
            self.settled |= {source.path, target.path}
        elif not is_unknown(source.after):
            self.settled.add(source.path)


class PlaceKey(NamedTuple):
    """What a thing is looked up by. A `.git` that has been given another name is a folder like any other."""

    identity: bytes
    is_git: bool


def locate(disk: Disk, steps: Steps, barred: set[str]) -> Unheld:
    """Look for each by its identity, among the paths that the steps changed. Those in `barred` cannot go back."""
    ends = _net_changes(steps)
    is_any_wanted = any(is_unknown(change.after) for change in ends.values())
    places = _places(disk, ends) if is_any_wanted else {}
    found = Unheld()
    # After a move by hand, two paths may want one thing. It goes where the last step wants it.
    for path, expected, wanted in reversed(ends.values()):
        if wanted is None and is_unknown(expected) and disk.probe(path) is None:
            found.settled.add(path)
        if wanted is None or not is_unknown(wanted):
            continue
        here = disk.probe(path, wanted.reason)
        if here and wanted.identity in (here.node.identity, b""):
            if here.node == wanted:
                found.settled.add(path)
        elif path not in barred and not is_folder(expected) and (sources := places.get(_place_key(wanted))):
            source, node = sources.pop()
            found.add_rename(ends[source], ends[path], node._replace(reason=wanted.reason))
        elif here is None or is_file(expected):
            found.missing[path] = wanted
    found.settled -= found.missing.keys()
    return found


def last_copies(
    disk: Disk, steps: Steps, missing: dict[str, FileNode], caps: SnapshotSettings
) -> tuple[set[str], set[str]]:
    """The missing paths that may live on in a file which a run wrote, as after `gzip`, and all such files."""
    rebuildable = ignoring.rules_of(caps.rebuildable)
    lost: set[str] = set()
    copies: set[str] = set()
    for step, delta in steps:
        if step.began_at is None:
            continue
        old = {each.after.hash for each in delta.changes if each.after}
        written = [
            each
            for each in delta.changes
            if each.before and is_file(each.before) and each.before.hash not in old
        ]
        gone = {each.path for each in delta.unheld if each.path in missing and _is_missed(each, rebuildable)}
        if gone and written:
            lost |= gone
            copies.update(each.path for each in written)
        copies.update(_moved_in(disk, step.began_at, delta, written))
    return lost, copies


def uncovered(steps: Steps, found: Unheld) -> set[str]:
    """The paths that the steps may have changed, and that will not be as they were."""
    paths: set[str] = set()
    for step, delta in steps:
        # What both ends lack may have changed unseen, wherever it is now.
        settled = {each.path for each in delta.unheld} & found.settled
        paths |= {*delta.uncovered, *step.outside} - settled
    return paths


def changed_unseen(
    disk: Disk, ignored: list[set[str]], since_ms: int, moves: Sequence[Move], max_entries: int
) -> set[str]:
    """What the first of some snapshots left out and is gone, and what any left out and has been written in since."""
    sources = {move.current.identity: move.path for move in moves if move.current and move.current.identity}
    renamed = {
        move.path: sources[move.target.identity] for move in moves if move.target and move.target.identity
    }
    places = {path: renamed.get(path, path) for each in ignored for path in each}
    gone = {path for path in ignored[0] if disk.probe(places[path]) is None}
    return gone | {
        path for path, place in places.items() if disk.was_written_in(place, since_ms, max_entries)
    }


def _net_changes(steps: Steps) -> dict[str, Change]:
    """Each changed path's first and last state, in the order in which the steps leave them."""
    ends: dict[str, Change] = {}
    for _, delta in steps:
        for change in (*delta.changes, *delta.unheld):
            ends[change.path] = ends.pop(change.path, change)._replace(after=change.after)
    return ends


def _places(disk: Disk, ends: dict[str, Change]) -> dict[PlaceKey, list[tuple[str, FileNode]]]:
    """The changed paths whose occupant is free to go elsewhere. With hard links, one thing has several."""
    places: dict[PlaceKey, list[tuple[str, FileNode]]] = {}
    for path, expected, wanted in ends.values():
        reason = SkipReason.GIT if split(path)[1].lower() == ".git" else None
        probe = disk.probe(path, reason) if expected and not is_folder(wanted) else None
        if probe and not (wanted and wanted.identity == probe.node.identity):
            places.setdefault(_place_key(probe.node), []).append((path, probe.node))
    return places


def _place_key(node: FileNode) -> PlaceKey:
    return PlaceKey(node.identity, node.reason is SkipReason.GIT)


def _if_held(node: FileNode | None) -> FileNode | None:
    return None if is_unknown(node) else node


def _is_missed(change: Change, rebuildable: ignoring.Rules) -> bool:
    """Whether a run took away something that nobody could make again."""
    node = change.after
    if node is None or node.reason in (None, SkipReason.REBUILDABLE, SkipReason.SPECIAL, SkipReason.OWN_DATA):
        return False
    if node.identity and change.before and change.before.identity == node.identity:
        return False  # it was only written to
    # Format 6 had one reason for all that is ignored.
    names = (split(each)[1] for each in (change.path, *ancestors(change.path)))
    return bool(node.identity) or not any(ignoring.is_ignored(rebuildable, name, True) for name in names)


def _moved_in(disk: Disk, began_at: int, delta: Delta, written: list[Change]) -> Iterator[str]:
    """New paths whose files are older than their run: they came from somewhere that snapshots do not cover."""
    older = []
    for change in written:
        probe = disk.probe(change.path) if change.after is None else None
        if (
            probe
            and probe.born_ns
            and probe.status.st_nlink == 1
            and probe.born_ns // 10**6 < began_at - _CLOCK_LAG_MS
        ):
            older.append(change.path)
    # A file that was moved within the workspace, and then edited, is older too. Its old path gives it away.
    new = {each.before.hash for each in delta.changes if each.before}
    sources = [
        each for each in delta.changes if each.after and is_file(each.after) and each.after.hash not in new
    ]
    if len(older) > len(sources):
        yield from older
