"""A session as a file, read a turn at a time so that its size does not matter."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from functools import partial

import orjson

from respool.errors import Conflict
from respool.history import erasure
from respool.history.checkpoints import Checkpoint
from respool.history.entries import Compaction, Entry, all_blobs, encode
from respool.history.removals import Removals
from respool.history.sessions import Session
from respool.sessions.core.lookups import session_named
from respool.sessions.transfer.billing import likeness
from respool.sessions.transfer.export_positions import files_of, inherited_checkpoints
from respool.sessions.transfer.export_snapshots import SnapshotExport
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import (
    blobs,
    checkpoints,
    entries,
    holders,
    ledger,
    pins,
    runs,
    sessions,
    tombstones,
)
from respool.transcripts import markdown, records
from respool.transcripts.records import (
    CallRecord,
    CheckpointRecord,
    EntryRecord,
    Header,
    RunRecord,
    TurnRecord,
    line_of,
)
from respool.transcripts.snapshot_records import FilesRecord

_STRIDE = 100


@dataclass(frozen=True, slots=True)
class _Plan:
    """What to export. A stretch is entries in a row, of one run. `marks` go by the last entry that they name."""

    session: Session
    header: Header
    stretches: list[list[int]]
    marks: dict[int, list[CheckpointRecord]]
    calls: list[CallRecord]
    files: FilesRecord | None
    removals: Removals


async def as_jsonl(db: Database, session_uid: str, *, with_snapshots: bool = False) -> AsyncIterator[bytes]:
    """Awaiting this finds the session and checks its files, so an error comes before the first byte."""
    plan = await db.read(lambda tx: _plan(tx, session_named(tx, session_uid), with_snapshots))
    snapshots = SnapshotExport(db, plan.files) if plan.files else None
    if snapshots:
        await snapshots.prepare()

    async def lines() -> AsyncIterator[bytes]:
        # The record of the files comes early and names the last line, so an export that was cut off shows it.
        files = await asyncio.to_thread(line_of, plan.files) if plan.files else b""
        yield line_of(plan.header) + files + line_of(TurnRecord(checkpoints=tuple(plan.marks[0])))
        for stretch in plan.stretches:
            yield await db.read(partial(_turn_lines, plan=plan, entry_ids=stretch))
        for start in range(0, len(plan.calls), _STRIDE):
            yield b"".join(map(line_of, plan.calls[start : start + _STRIDE]))
        if snapshots:
            async for line in snapshots.lines():
                yield line

    return lines()


async def as_markdown(db: Database, session_uid: str) -> AsyncIterator[bytes]:
    """Only the path to the head."""

    def read(tx: Transaction) -> tuple[Session, list[int]]:
        session = session_named(tx, session_uid)
        return session, [row[0] for row in entries.outline(tx, entries.ancestry(tx, session.head_id))]

    def sections(tx: Transaction, entry_ids: list[int]) -> bytes:
        removals = tombstones.on(tx, entries.ancestry(tx, session.head_id))
        return "".join(map(markdown.section, removals.surviving(_load(tx, session, entry_ids)))).encode()

    async def text() -> AsyncIterator[bytes]:
        yield markdown.heading(session.title).encode()
        for start in range(0, len(path), _STRIDE):
            yield await db.read(partial(sections, entry_ids=path[start : start + _STRIDE]))

    session, path = await db.read(read)
    return text()


def _plan(tx: Transaction, session: Session, with_snapshots: bool) -> _Plan:
    has_files = with_snapshots and session.workspace is not None
    points = [*(inherited_checkpoints(tx, session) if has_files else ()), *checkpoints.of(tx, session.id)]
    marks: defaultdict[int, list[CheckpointRecord]] = defaultdict(list)
    tips = holders.held_by(tx, session.id)
    for each in points:
        marks[each.compaction_id or each.entry_id or 0].append(_mark(each))
        for line, last in entries.ancestry(tx, each.compaction_id).reach.items():
            tips.reach[line] = max(last, tips.reach.get(line, 0))
    stretches: list[list[int]] = []
    entry_of_run: dict[int | None, int] = {}
    last_run_id = None
    for entry_id, parent_id, run_id in entries.outline(tx, tips):
        goes_on = stretches and stretches[-1][-1] == parent_id and run_id == last_run_id
        if not goes_on or len(stretches[-1]) == _STRIDE:
            stretches.append([])
        stretches[-1].append(entry_id)
        entry_of_run[run_id] = entry_id
        last_run_id = run_id
    files = files_of(tx, session, points, entry_of_run) if has_files else None
    calls = list(_calls(tx, session.id))
    return _Plan(session, _header(tx, session), stretches, marks, calls, files, tombstones.on(tx, tips))


def _header(tx: Transaction, session: Session) -> Header:
    path = entries.ancestry(tx, session.head_id)
    same = (
        "created_at",
        "updated_at",
        "title",
        "key",
        "agent",
        "model",
        "workspace",
        "limits",
        "sandbox",
        "reset",
        "origin",
        "imported_from",
    )
    return Header(
        records.NATIVE,
        session.uid,
        pinned=bool(session.is_pinned),
        archived=session.archived_at is not None,
        instructions=sessions.instructions_of(tx, session),
        metadata=orjson.loads(session.metadata or "null"),
        user=session.end_user,
        head=session.head_id,
        pins=tuple(each for each in pins.of(tx, session.id) if path.holds(tx, each)),
        **{name: getattr(session, name) for name in same},
    )


def _mark(checkpoint: Checkpoint) -> CheckpointRecord:
    return CheckpointRecord(
        checkpoint.entry_id,
        checkpoint.reason,
        checkpoint.created_at,
        checkpoint.label,
        checkpoint.compaction_id,
    )


def _calls(tx: Transaction, session_id: int) -> Iterator[CallRecord]:
    rows = ledger.charges_of(tx, session_id)
    run_uids, alike = runs.uids(tx, (run_id for _, run_id, _ in rows)), Counter[object]()
    for each, run_id, user in rows:
        alike[likeness(each)] += 1
        facts = (each.created_at or 0, each.model, each.usage, each.cost_usd, each.purpose, each.calls)
        yield CallRecord(
            str(alike[likeness(each)]), *facts, agent=each.agent, run=run_uids.get(run_id or 0), user=user
        )


def _turn_lines(tx: Transaction, plan: _Plan, entry_ids: list[int]) -> bytes:
    found = [_without_deleted(entry, plan.removals) for entry in _load(tx, plan.session, entry_ids)]
    blobs.fill(tx, (blob for entry in found for blob in all_blobs(entry.body)))
    run = _run(tx, plan.session, found[0].run_id)
    return b"".join(
        line_of(
            TurnRecord(
                some[0].parent_id,
                tuple(EntryRecord(each.id, each.created_at, each.body) for each in some),
                run,
                tuple(mark for each in some for mark in plan.marks.get(each.id, ())),
                records.blobs_of(each.body for each in some),
            )
        )
        for some in _within_size(found)
    )


def _without_deleted(entry: Entry, removals: Removals) -> Entry:
    """A deleted item is still stored while another session has it."""
    if removals.touches(entry.id):
        return replace(entry, body=erasure.emptied(entry, removals.items_in(entry.id)))
    if isinstance(entry.body, Compaction) and removals.voids(entry):
        return replace(entry, body=erasure.voided(entry.body))
    return entry


def _within_size(found: list[Entry]) -> Iterator[list[Entry]]:
    start, size = 0, 0
    for index, entry in enumerate(found, start=1):
        size += len(encode(entry.body)) + sum(blob.size for blob in all_blobs(entry.body))
        if size > records.CHUNK_BYTES or index == len(found):
            yield found[start:index]
            start, size = index, 0


def _run(tx: Transaction, session: Session, run_id: int | None) -> RunRecord | None:
    """A run that a fork inherited keeps its id for the session that it belongs to."""
    if not (run := runs.by_id(tx, [run_id]).get(run_id or 0)):
        return None
    is_own, request = run.session_id == session.id, None
    if is_own and run.is_response:
        stored = runs.get_settings(tx, run.id)
        instructions, tools = (
            None if each is None else each.decode() for each in (stored.instructions, stored.tools)
        )
        request = instructions, tools, stored.options.decode()
    times = run.created_at, run.finished_at or run.created_at
    return RunRecord(
        run.model,
        *times,
        run.status,
        run.uid if is_own else None,
        run.code,
        run.message,
        run.warnings,
        request,
        planning=run.is_planning,
        own_command=run.is_command,
    )


def _load(tx: Transaction, session: Session, entry_ids: list[int]) -> list[Entry]:
    if not holders.survives(tx, session.id):
        raise Conflict("The session was deleted while it was being exported.", code="session_not_found")
    return entries.get_all(tx, entry_ids)
