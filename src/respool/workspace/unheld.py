"""What a restore can do about things that no snapshot holds: rename them back, or keep what may be left of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from respool.config.limits import SnapshotSettings
from respool.workspace import ignoring
from respool.workspace.changes import (
    Change,
    Delta,
    FileNode,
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


def locate(disk: Disk, steps: Steps, barred: set[str]) -> Unheld:
    """Look for each by its identity, among the paths that the steps changed. Those in `barred` cannot go back."""
    ends: dict[str, Change] = {}
    for _, delta in steps:
        for change in (*delta.changes, *delta.unheld):
            ends[change.path] = ends.get(change.path, change)._replace(after=change.after)
    found = Unheld()
    places: dict[tuple[bool, bytes], str] = {}
    for path, expected, wanted in ends.values():
        if not (wanted and is_unknown(wanted)):
            if is_unknown(expected) and wanted is None and disk.probe(path) is None:
                found.settled.add(path)
            continue
        here = disk.probe(path, wanted.reason)
        if here and (here.node.identity == wanted.identity or not wanted.identity):
            found.settled.update([path] if here.node == wanted else [])
            continue
        places = places or _places(disk, ends)
        source = None if path in barred else places.get((wanted.reason is SkipReason.GIT, wanted.identity))
        there = disk.probe(source, wanted.reason) if source else None
        if source and there and not is_folder(ends[source].after) and not is_folder(expected):
            successor = ends[source].after
            found.renames[path] = Rename(source, there.node, _if_held(expected), _if_held(successor))
            found.settled.update([source, path] if there.node == wanted else [])
            found.settled.update([] if is_unknown(successor) else [source])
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


def _places(disk: Disk, ends: dict[str, Change]) -> dict[tuple[bool, bytes], str]:
    """The changed paths by the identity that is there now, and by whether that is a repository's own folder."""
    places = {(False, b""): ""}
    for path, expected, _ in ends.values():
        is_git = split(path)[1].lower() == ".git"
        if expected and (probe := disk.probe(path, SkipReason.GIT if is_git else None)):
            places.setdefault((is_git, probe.node.identity), path)
    return places


def _if_held(node: FileNode | None) -> FileNode | None:
    return None if is_unknown(node) else node


def _is_missed(change: Change, rebuildable: ignoring.Rules) -> bool:
    """Whether a run took away something that nobody could make again."""
    node = change.after
    if node is None or node.reason in (None, SkipReason.REBUILDABLE, SkipReason.SPECIAL, SkipReason.OWN_DATA):
        return False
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
