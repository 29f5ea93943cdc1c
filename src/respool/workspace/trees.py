"""Folder listings as blobs, and what differs between two snapshots of them.

A small listing is one leaf. A larger one is a branch, which spreads its names over eight smaller listings by
their hashes. The shape depends on the entries alone, so equal folders have equal hashes, and changing one
entry stores a few small blobs however large the folder is.
"""

import hashlib
import os
import struct
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

from respool.store.db.transaction import Transaction
from respool.store.tables import snapshots
from respool.store.tables.snapshots import DamagedBlob, parent_of, read_blob
from respool.workspace.blocking_store import SnapshotWriter, damaged, load
from respool.workspace.changes import (
    Change,
    Delta,
    FileNode,
    Kind,
    SkipReason,
    is_file,
    is_folder,
    is_unknown,
    join,
    shown,
)

T = TypeVar("T")
Entries = dict[str, FileNode]

LEAF_ENTRIES = 16
FAN_OUT = 8

_LEAF, _BRANCH = b"L", b"B"
_HASH_BYTES = 32
_HEAD = struct.Struct(">BHIHB")  # kind, mode, size, and the lengths of the name and of the hash or reason
_SECRET = 0x80  # added to the kind
_IDENTITY_BYTES = 16
_KINDS = (Kind.FILE, Kind.LINK, Kind.FOLDER, Kind.UNKNOWN)

_MAX_KNOWN_LISTINGS = 50_000
_NO_SECRETS: frozenset[bytes] = frozenset()
_known_secrets: dict[bytes, frozenset[bytes]] = {}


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


def at_path(tx: Transaction, digest: bytes, path: str) -> FileNode | None:
    name, _, rest = path.partition("/")
    node = find(tx, digest, name)
    if not rest:
        return node
    return at_path(tx, node.hash, rest) if node and node.kind is Kind.FOLDER else None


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
    if node.identity:
        tail += b"\0" + node.identity + node.version
    code = _KINDS.index(node.kind) | _SECRET * node.is_secret
    return _HEAD.pack(code, node.mode, node.size, len(raw), len(tail)) + raw + tail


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
        kind = _KINDS[code & ~_SECRET]
        if kind is Kind.UNKNOWN:
            reason, _, marks = tail.partition(b"\0")
            identity, version = marks[:_IDENTITY_BYTES], marks[_IDENTITY_BYTES:]
            entries[name] = FileNode(
                kind, reason=SkipReason(reason.decode()), identity=identity, version=version
            )
        else:
            entries[name] = FileNode(kind, mode, size, tail, is_secret=bool(code & _SECRET))
    return entries, []


def compare(tx: Transaction, from_id: int | None, to_id: int) -> Delta:
    """What differs. A path that either side does not cover is no change. Without `from_id`, all is new."""
    new, new_root = load(tx, to_id)
    old, old_root = (new, None) if from_id is None else load(tx, from_id)
    stored = sorted(differences(tx, old_root, new_root), key=lambda change: change.path)
    plain = (Change(path, _plain(before), _plain(after)) for path, before, after in stored)
    changes: list[Change] = []
    unheld: list[Change] = []
    for change in plain:
        if not _is_same(change.before, change.after):
            (unheld if is_unknown(change.before) or is_unknown(change.after) else changes).append(change)
    # What both lack looks the same in both, and may have changed all the same.
    uncovered = {each.path for each in (*old.lacks, *new.lacks)} | {each.path for each in unheld}
    return Delta(
        changes,
        sorted(uncovered),
        unheld,
        _secret_paths(tx, stored, [old_root, new_root] if old_root else []),
    )


def differences(tx: Transaction, old: bytes | None, new: bytes | None, folder: str = "") -> Iterator[Change]:
    """The nodes that differ between two trees, as they are stored. A folder comes before what is in it."""
    try:
        found = list(_differences(tx, old, new))
    except DamagedBlob:
        raise damaged(folder or ".") from None
    for name, before, after in found:
        path = join(folder, name)
        yield Change(path, before, after)
        if not (is_unknown(before) or is_unknown(after)):
            yield from differences(tx, _listing(before), _listing(after), path)


def ignored_paths(tx: Transaction, snapshot_ids: Iterable[int]) -> list[set[str]]:
    """What each of some snapshots left out as ignored and too large, unless the one before had it just so."""

    def is_wanted(node: FileNode | None) -> bool:
        # Format 6 has no identities, and does not tell what is too large from what can be built again.
        return bool(node and node.identity and node.reason is SkipReason.IGNORED)

    rows = (snapshots.get(tx, each) for each in snapshot_ids)
    roots = [None, *(row.root if row else None for row in rows)]
    return [{path for path, _, node in differences(tx, *pair) if is_wanted(node)} for pair in pairwise(roots)]


def path_of(tx: Transaction, digest: bytes) -> str | None:
    """A path at which some snapshot holds a blob, for a message about it."""
    names: list[str] = []
    while parent := parent_of(tx, digest):
        try:
            entries = _read(tx, parent)[0]
        except DamagedBlob:
            return None
        names += [name for name, node in entries.items() if node.hash == digest][:1]
        digest = parent
    return shown("/".join(reversed(names))) or None


def _secret_paths(tx: Transaction, stored: list[Change], roots: list[bytes]) -> frozenset[str]:
    """The paths of ignored files, and those that such a file was moved or copied to."""
    sides = [(change.path, node) for change in stored for node in (change.before, change.after) if node]
    hashes = {node.hash for _, node in sides if node.is_secret and node.size}
    paths = {path for path, node in sides if node.is_secret or node.hash in hashes}
    # A copy's original has not changed. Only new files count, so `.env.example` is shown though `.env` equals it.
    new = [(path, old or new) for path, old, new in stored if is_file(old or new) and None in (old, new)]
    if new:
        with suppress(DamagedBlob):  # whoever needs that listing says so
            hashes = hashes.union(*(_secrets_in(tx, root) for root in roots))
    return frozenset(paths.union(path for path, node in new if node and node.hash in hashes))


def _secrets_in(tx: Transaction, digest: bytes) -> frozenset[bytes]:
    """The hashes of the ignored files below a listing. Snapshots share most listings, so each is read once."""
    known = _known_secrets.get(digest)
    if known is None:
        entries, parts = _read(tx, digest)
        below = (_secrets_in(tx, each) for each in (*parts, *filter(None, map(_listing, entries.values()))))
        known = frozenset(node.hash for node in entries.values() if node.is_secret and node.size).union(
            *below
        )
        if len(_known_secrets) >= _MAX_KNOWN_LISTINGS:
            _known_secrets.clear()
        _known_secrets[digest] = known or _NO_SECRETS
    return known


def _listing(node: FileNode | None) -> bytes | None:
    return node.hash if node and is_folder(node) else None


def _plain(node: FileNode | None) -> FileNode | None:
    """A node as the disk would give it: a folder apart from what is in it, and a file whether ignored or not."""
    if node and is_folder(node):
        return node._replace(hash=b"")
    return node._replace(is_secret=False) if node and node.is_secret else node


def _is_same(before: FileNode | None, after: FileNode | None) -> bool:
    """Of what is not covered, a snapshot in format 6 knows only that it is there."""
    if before and after and is_unknown(before) and is_unknown(after):
        return not (before.identity and after.identity) or before._replace(reason=after.reason) == after
    return before == after
