"""Finds the files that a restore would remove, and that may be all that is left of something no snapshot holds.

Nothing records where a file's bytes came from, so this goes by names, sizes and times.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from respool.workspace import ignoring
from respool.workspace.changes import Change, Delta, FileNode, SkipReason, ancestors, is_file, split
from respool.workspace.disk import Disk
from respool.workspace.identity import size_of
from respool.workspace.unheld import Steps, Unheld

_ARCHIVE = re.compile(r"\.(gz|tgz|bz2|xz|zst|lz4|br|zip|7z|rar|tar|bundle)$", re.IGNORECASE)
_BEST_COMPRESSION = 1100  # a little more than gzip can reach
# A file's times come from a clock that lags ours by up to a tick.
_CLOCK_LAG_MS = 50


@dataclass(slots=True)
class LastCopies:
    """`lost` cannot be put back, and may live on in `copies`."""

    lost: set[str] = field(default_factory=set)
    copies: set[str] = field(default_factory=set)


def find(
    disk: Disk, steps: Steps, unheld: Unheld, written_in: set[str], rebuildable: ignoring.Rules
) -> LastCopies:
    """`written_in` are folders that no snapshot looks into, and from which a run may have removed something."""
    runs = [(step.began_at, delta, _written(delta)) for step, delta in steps if step.began_at]
    places = _final_places(steps)
    found = LastCopies()

    def suspect(lost: str, copies: list[Change]) -> None:
        if copies:
            found.lost.add(lost)
            found.copies.update(each.path for each in copies)
            found.copies.update(places.get(each, each.path) for each in copies)

    for number, (began_at, delta, written) in enumerate(runs):
        so_far = [change for _, _, changes in runs[number:] for change in changes]
        for path, node in _taken_away(delta, unheld):
            suspect(path, [each for each in so_far if _is_named_as_a_copy(each.path, path)])
            if _is_precious(path, node, rebuildable):
                suspect(path, [each for each in written if _could_hold(each, node)])
        found.copies.update(_moved_in(disk, began_at, delta, written, places))
    archives = [change for _, _, written in runs for change in written if _ARCHIVE.search(change.path)]
    for path in written_in:
        suspect(path, archives)
    return found


def _written(delta: Delta) -> list[Change]:
    """The files to which a run gave new content. A step leads backwards, so that content is `before`."""
    old = {each.after.hash for each in delta.changes if each.after}
    return [each for each in delta.changes if is_file(each.before) and _new(each).hash not in old]


def _final_places(steps: Steps) -> dict[Change, str]:
    """Where each content that a step wrote is in the end, if it is anywhere. A later step may have renamed it."""
    standing: dict[str, list[Change]] = {}
    for _, delta in reversed(steps):
        left = {each.after.hash: standing.pop(each.path, []) for each in delta.changes if each.after}
        for change in delta.changes:
            if is_file(change.before):
                standing[change.path] = [*left.pop(_new(change).hash, []), change]
    return {change: path for path, changes in standing.items() for change in changes}


def _new(change: Change) -> FileNode:
    assert change.before
    return change.before


def _taken_away(delta: Delta, unheld: Unheld) -> Iterator[tuple[str, FileNode]]:
    """What a run removed or cut short, as it was before."""
    for path, left, node in delta.unheld:
        if node is None or node.reason in (None, SkipReason.SPECIAL, SkipReason.OWN_DATA):
            continue
        was_only_written = bool(node.identity and left and left.identity == node.identity)
        if path in unheld.cut or (path in unheld.missing and not was_only_written):
            yield path, node


def _is_precious(path: str, node: FileNode, rebuildable: ignoring.Rules) -> bool:
    """Whether no tool could make it again."""
    if node.identity:
        return node.reason is not SkipReason.REBUILDABLE
    # Format 6 had one reason for all that is ignored.
    names = (split(each)[1] for each in (path, *ancestors(path)))
    return not any(ignoring.is_ignored(rebuildable, name, is_folder=True) for name in names)


def _is_named_as_a_copy(path: str, original: str) -> bool:
    """Such as `all.tgz`, or `big.csv.bak` for `big.csv`."""
    return bool(_ARCHIVE.search(path)) or split(path)[1].startswith(f"{split(original)[1]}.")


def _could_hold(change: Change, original: FileNode) -> bool:
    """Any new file could. One that was there has to have grown enough."""
    if change.after is None:
        return True
    size = size_of(original)
    return size > 0 and _new(change).size - change.after.size > size // _BEST_COMPRESSION


def _moved_in(
    disk: Disk, began_at: int, delta: Delta, written: list[Change], places: dict[Change, str]
) -> Iterator[str]:
    """Files that are older than the run that brought them: they came from where snapshots do not look."""
    before_ns = (began_at - _CLOCK_LAG_MS) * 10**6
    edited = []
    for change in written:
        path = places.get(change, change.path)
        probe = disk.probe(path)
        if not (probe and probe.born_ns and probe.born_ns < before_ns and probe.status.st_nlink == 1):
            continue
        if probe.status.st_mtime_ns < before_ns and change in places:
            yield path
        elif change.after is None:
            edited.append(path)
    # A file that was moved within the workspace and then edited is old too. Its empty old path gives it away.
    kept = {each.before.hash for each in delta.changes if each.before}
    removed = [
        old for _, new, old in delta.changes if new is None and old and is_file(old) and old.hash not in kept
    ]
    if len(edited) > len(removed):
        yield from edited
