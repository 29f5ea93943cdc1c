"""Folder listings as blobs, and what differs between two snapshots of them.

A small listing is one leaf. A larger one is a branch, which spreads its names over eight smaller listings by
their hashes. The shape depends on the entries alone, so equal folders have equal hashes, and changing one
entry stores a few small blobs however large the folder is.
"""

import hashlib
import os
import struct
from collections.abc import Iterator, Mapping
from typing import NamedTuple, TypeVar

from respool.store.db.transaction import Transaction
from respool.store.tables.snapshots import read_blob
from respool.workspace.blocking_store import SnapshotWriter, load
from respool.workspace.changes import Change, Delta, FileNode, Kind, SkipReason, is_folder, join, unknown

T = TypeVar("T")
Entries = dict[str, FileNode]

LEAF_ENTRIES = 16
FAN_OUT = 8

_LEAF, _BRANCH = b"L", b"B"
_HASH_BYTES = 32
_HEAD = struct.Struct(">BHIHB")  # kind, mode, size, and the lengths of the name and of the hash or reason
_KINDS = (Kind.FILE, Kind.LINK, Kind.FOLDER, Kind.UNKNOWN)


class Tree(NamedTuple):
    """A stored listing, kept in memory so that the next version costs only what changed."""

    hash: bytes
    size: int
    entries: Entries
    parts: tuple["Tree", ...] = ()

    def items(self) -> Iterator[tuple[str, FileNode]]:
        yield from self.entries.items()
        for part in self.parts:
            yield from part.items()


def build(writer: SnapshotWriter, entries: Entries, depth: int = 0) -> Tree:
    if len(entries) > LEAF_ENTRIES:
        return _branch(
            writer, tuple(build(writer, bucket, depth + 1) for bucket in _partition(entries, depth))
        )
    data = _LEAF + b"".join(_encode(name, entries[name]) for name in sorted(entries))
    return Tree(
        writer.add(data, (node.hash for node in entries.values() if node.hash)), len(entries), entries
    )


def update(writer: SnapshotWriter, tree: Tree, edits: Mapping[str, FileNode | None], depth: int = 0) -> Tree:
    """What `build` would give for the edited entries. `None` removes one."""
    if not edits:
        return tree
    removals = sum(node is None for node in edits.values())
    if tree.size - removals <= LEAF_ENTRIES:
        merged = {**dict(tree.items()), **edits}
        return build(writer, {name: node for name, node in merged.items() if node}, depth)
    buckets = zip(tree.parts, _partition(edits, depth), strict=True)
    return _branch(writer, tuple(update(writer, part, bucket, depth + 1) for part, bucket in buckets))


def entries_of(tx: Transaction, digest: bytes) -> Entries:
    entries, parts = _read(tx, digest)
    for part in parts:
        entries |= entries_of(tx, part)
    return entries


def find(tx: Transaction, digest: bytes, name: str, depth: int = 0) -> FileNode | None:
    entries, parts = _read(tx, digest)
    return find(tx, parts[_slot(name, depth)], name, depth + 1) if parts else entries.get(name)


def _differences(
    tx: Transaction, old: bytes | None, new: bytes | None
) -> Iterator[tuple[str, FileNode | None, FileNode | None]]:
    """The entries that differ between two listings. The parts that they share are not read."""
    if old == new:
        return
    if old and new:
        old_parts, new_parts = _read(tx, old)[1], _read(tx, new)[1]
        if old_parts and new_parts:
            for pair in zip(old_parts, new_parts, strict=True):
                yield from _differences(tx, *pair)
            return
    before = entries_of(tx, old) if old else {}
    after = entries_of(tx, new) if new else {}
    for name in before.keys() | after.keys():
        if before.get(name) != after.get(name):
            yield name, before.get(name), after.get(name)


def _slot(name: str, depth: int) -> int:
    return hashlib.sha256(os.fsencode(name)).digest()[depth] % FAN_OUT


def _partition(entries: Mapping[str, T], depth: int) -> list[dict[str, T]]:
    buckets: list[dict[str, T]] = [{} for _ in range(FAN_OUT)]
    for name, node in entries.items():
        buckets[_slot(name, depth)][name] = node
    return buckets


def _branch(writer: SnapshotWriter, parts: tuple[Tree, ...]) -> Tree:
    hashes = [part.hash for part in parts]
    return Tree(writer.add(_BRANCH + b"".join(hashes), hashes), sum(part.size for part in parts), {}, parts)


def _encode(name: str, node: FileNode) -> bytes:
    raw, tail = os.fsencode(name), node.reason.encode() if node.reason else node.hash
    return _HEAD.pack(_KINDS.index(node.kind), node.mode, node.size, len(raw), len(tail)) + raw + tail


def _read(tx: Transaction, digest: bytes) -> tuple[Entries, list[bytes]]:
    """A leaf's entries, or the hashes of a branch's parts."""
    data = read_blob(tx, digest)
    if data.startswith(_BRANCH):
        return {}, [data[at : at + _HASH_BYTES] for at in range(1, len(data), _HASH_BYTES)]
    entries, end = {}, 1
    while end < len(data):
        code, mode, size, name_bytes, tail_bytes = _HEAD.unpack_from(data, end)
        start = end + _HEAD.size
        end = start + name_bytes + tail_bytes
        name = os.fsdecode(data[start : start + name_bytes])
        tail = data[end - tail_bytes : end]
        if _KINDS[code] is Kind.UNKNOWN:
            entries[name] = unknown(SkipReason(tail.decode()))
        else:
            entries[name] = FileNode(_KINDS[code], mode, size, tail)
    return entries, []


def compare(tx: Transaction, from_id: int | None, to_id: int) -> Delta:
    """What differs. A path that either side does not cover is no change. Without `from_id`, all is new."""
    new, new_root = load(tx, to_id)
    old, old_root = (new, None) if from_id is None else load(tx, from_id)
    # What both lack looks the same in both, and may have changed all the same.
    changes, uncovered = [], {lack.path for lack in (*old.lacks, *new.lacks)}
    for change in _below(tx, "", old_root, new_root):
        if _is_unknown(change.before) or _is_unknown(change.after):
            uncovered.add(change.path)
        else:
            changes.append(change)
    return Delta(sorted(changes, key=lambda change: change.path), sorted(uncovered))


def _below(tx: Transaction, folder: str, old: bytes | None, new: bytes | None) -> Iterator[Change]:
    for name, before, after in _differences(tx, old, new):
        path = join(folder, name)
        if _plain(before) != _plain(after):
            yield Change(path, _plain(before), _plain(after))
        if not (_is_unknown(before) or _is_unknown(after)):
            yield from _below(tx, path, _listing(before), _listing(after))


def _listing(node: FileNode | None) -> bytes | None:
    return node.hash if node and is_folder(node) else None


def _plain(node: FileNode | None) -> FileNode | None:
    """A folder apart from what is in it."""
    return node._replace(hash=b"") if node and is_folder(node) else node


def _is_unknown(node: FileNode | None) -> bool:
    return node is not None and node.kind is Kind.UNKNOWN
