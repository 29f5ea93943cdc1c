"""Where the things are that no snapshot holds, and which of them a restore can rename back."""

import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from respool.workspace.changes import (
    Change,
    Delta,
    FileNode,
    SkipReason,
    Step,
    is_file,
    is_folder,
    is_unknown,
    split,
)
from respool.workspace.disk import Disk
from respool.workspace.identity import size_of

Steps = Sequence[tuple[Step, Delta]]


@dataclass(frozen=True, slots=True)
class Rename:
    """Something that is not held, and is at `source` now. `occupant` is a held file that has taken its place."""

    source: str
    node: FileNode
    occupant: FileNode | None
    successor: FileNode | None  # the held file that belongs at `source`


@dataclass(frozen=True, slots=True)
class LeftOutPaths:
    """The large ignored paths that snapshots left out: at a restore's target, and at any time since `since_ms`."""

    at_target: frozenset[str] = frozenset()
    at_any_time: frozenset[str] = frozenset()
    since_ms: int = 0


@dataclass(slots=True)
class Unheld:
    """Where the things are that the steps should end with, and that no snapshot holds. All go by their old path."""

    renames: dict[str, Rename] = field(default_factory=dict)
    missing: dict[str, FileNode] = field(default_factory=dict)
    cut: dict[str, FileNode] = field(default_factory=dict)  # still there, and shorter than it was
    stuck: set[str] = field(default_factory=set)  # found elsewhere, where it has to stay
    settled: set[str] = field(default_factory=set)  # paths that end up just as they were, and need no mention

    def place_of(self, path: str) -> str:
        return self.renames[path].source if path in self.renames else path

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
    ends = net_changes(steps)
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
            if here.node == wanted or wanted.reason is SkipReason.GIT:
                found.settled.add(path)
            elif here.status.st_size < size_of(wanted) and stat.S_ISREG(here.status.st_mode):
                found.cut[path] = wanted
        elif path not in barred and not is_folder(expected) and (sources := places.get(_place_key(wanted))):
            source, node = sources.pop()
            if _can_go_back(node, wanted):
                found.add_rename(ends[source], ends[path], node._replace(reason=wanted.reason))
            else:
                found.stuck.add(path)
        elif here is None or is_file(expected):
            found.missing[path] = wanted
    found.settled -= found.missing.keys()
    return found


def uncovered(steps: Steps, found: Unheld) -> set[str]:
    """The paths that the steps may have changed, and that will not be as they were."""
    paths: set[str] = set()
    for step, delta in steps:
        # What both ends lack may have changed unseen, wherever it is now.
        settled = {each.path for each in delta.unheld} & found.settled
        paths |= {*delta.uncovered, *step.outside} - settled
    return paths


def _can_go_back(node: FileNode, wanted: FileNode) -> bool:
    """Git rewrites a submodule's `.git` file when it moves it, and its settings too. A rename would break it."""
    return wanted.reason is not SkipReason.GIT or node.version == wanted.version


def net_changes(steps: Steps) -> dict[str, Change]:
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
