"""Storing a batch of imported records. It adds only what is new, and a large one takes several transactions.

Only the last step of the last batch moves the head, so an import that is cut off shows none of its turns.
"""

import asyncio
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import orjson

from respool.agents.registry import agent_names
from respool.config import Settings
from respool.config.limits import Limits
from respool.config.resets import ResetSettings
from respool.errors import Conflict, InvalidRequest
from respool.history.ids import now
from respool.history.sessions import BUILTIN, Session
from respool.sessions.core.lookups import require_idle
from respool.sessions.core.sandbox_modes import strictest
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.journal import heads
from respool.sessions.transfer import billing
from respool.sessions.transfer.import_positions import PositionMerger
from respool.sessions.transfer.merge import TurnMerger, with_blobs
from respool.sessions.transfer.steps import Step, steps_of
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import (
    checkpoints,
    entries,
    erasures,
    events,
    imported_files,
    imports,
    ledger,
    pins,
    recordings,
    sessions,
    spans,
)
from respool.transcripts.records import NATIVE, STEP_ROWS, Header, ImportBatch
from respool.workspace.identity import folder_id


@dataclass(frozen=True, slots=True)
class Imported:
    """What a batch added. `driven` counts calls that were billed as they were made, and `ids` maps the entries.

    `snapshots` counts the checkpoints that got their files. A session that `was_deleted` here was left out.
    """

    session_uid: str | None
    driven: int
    is_new: bool = False
    entries: int = 0
    calls: int = 0
    ids: dict[int, int] = field(default_factory=dict)
    snapshots: int = 0
    workspace: str | None = None
    was_deleted: bool = False


@dataclass(frozen=True, slots=True)
class _Progress:
    """What the steps of a batch pass on: the ids so far, and the run that the last turn's entries went to.

    `has_due_calls` says that some step has a call to bill.
    """

    known: dict[int, int]
    has_due_calls: bool
    run_id: int | None = None


async def in_allowed_workspace(
    db: Database, workspaces: Workspaces, batch: ImportBatch
) -> tuple[ImportBatch, str | None]:
    """The batch with the real path of the folder that it names, if any, and that folder's identity."""
    if batch.workspace is None:
        return batch, None
    folder = await workspaces.allowed(db.caller, batch.workspace)
    identity = await asyncio.to_thread(folder_id, Path(folder))
    return replace(batch, session=replace(batch.session, workspace=folder), workspace=folder), identity


async def import_batch(
    db: Database, settings: Settings, batch: ImportBatch, identity: str | None
) -> Imported:
    """A batch that names a workspace comes with its `identity`, from `in_allowed_workspace`."""

    def prepare() -> list[Step]:
        return steps_of(tuple(map(with_blobs, batch.turns)), billing.priced(settings, batch))

    steps = await asyncio.to_thread(prepare)
    needs_to_look = len(steps) > 1 and bool(batch.calls)
    has_due_calls = needs_to_look and await db.read_slowly(partial(_has_due_calls, batch=batch))
    progress = _Progress(dict(batch.known), has_due_calls)
    total = Imported(None, 0)
    for step in steps:
        db.index_pause.extend()
        # A session that is deleted between two steps is not made again.
        skips_deleted = batch.skips_deleted or total.session_uid is not None
        part = replace(batch, is_last=batch.is_last and step is steps[-1], skips_deleted=skips_deleted)
        async with written_ahead(db, step.messages):
            store = partial(_store, settings=settings, batch=part, step=step, identity=identity)
            done, run_id = await db.write(partial(store, progress=progress))
        if done.was_deleted:
            return done
        progress.known.update(done.ids)
        progress = replace(progress, run_id=run_id)
        total = _added_up(total, done)
    return total


async def import_sessions(db: Database, settings: Settings, batches: Sequence[ImportBatch]) -> list[Imported]:
    """Short sessions, in one transaction. One whose calls Respool made itself is here already, and is left out."""
    rows = sum(len(batch.calls) + sum(turn.rows for turn in batch.turns) for batch in batches)
    if max(rows, len(batches)) > STEP_ROWS or any(batch.workspace is not None for batch in batches):
        message = f"Sessions that come together have no workspace, and at most {STEP_ROWS} rows."
        raise InvalidRequest(message, param="sessions", code="invalid_import")

    def prepare() -> list[Step]:
        return [Step(list(map(with_blobs, each.turns)), billing.priced(settings, each)) for each in batches]

    def store(tx: Transaction, batch: ImportBatch, step: Step) -> Imported:
        if batch.calls and not _has_due_calls(tx, batch):
            batch, step = replace(batch, turns=(), is_last=False), Step([], step.calls)
        done, _ = _store(tx, settings, batch, step, _Progress({}, has_due_calls=False), None)
        return replace(done, ids={})

    steps = await asyncio.to_thread(prepare)
    db.index_pause.extend()
    async with written_ahead(db, [message for step in steps for message in step.messages]):
        return await db.write(lambda tx: [store(tx, *each) for each in zip(batches, steps, strict=True)])


async def is_any_recorded(db: Database, batches: Sequence[ImportBatch]) -> bool:
    sources = [imports.digest(batch.session.source, batch.session.id) for batch in batches]
    return await db.read(lambda tx: any(recordings.of_source(tx, source) for source in sources))


async def imported_among(db: Database, files: list[str]) -> dict[str, imported_files.ImportedFile]:
    return await db.read_slowly(partial(imported_files.among, files=files))


def _has_due_calls(tx: Transaction, batch: ImportBatch) -> bool:
    return not all(billing.were_driven(tx, batch.session, batch.calls))


def _added_up(before: Imported, last: Imported) -> Imported:
    return replace(
        last,
        driven=before.driven + last.driven,
        is_new=before.is_new or last.is_new,
        entries=before.entries + last.entries,
        calls=before.calls + last.calls,
        ids=before.ids | last.ids,
    )


def _store(
    tx: Transaction,
    settings: Settings,
    batch: ImportBatch,
    step: Step,
    progress: _Progress,
    identity: str | None,
) -> tuple[Imported, int | None]:
    """One step. Also returns the run that its last turn's entries went to."""
    header, calls = batch.session, step.calls
    source = imports.digest(header.source, header.id)
    recorded = recordings.of_source(tx, source)
    if recorded and not sessions.get(tx, recorded.session_id).deleted_at:
        billing.record(tx, settings, header, billing.not_driven(tx, header, calls), recorded.session_id, [])
        return Imported(None, len(calls)), None
    last_heads = imports.sessions_of(tx, source)
    at_home = ledger.billed_session_id(tx, header.id) if header.source == NATIVE else None
    earlier = [sessions.get(tx, each) for each in {*last_heads, *filter(None, [at_home])}]
    session = next((each for each in earlier if not each.deleted_at), None)
    is_skipped = bool(last_heads or recorded) and batch.skips_deleted
    if session is None and (is_skipped or _was_erased(tx, header, source, earlier)):
        return Imported(None, 0, was_deleted=True), None
    due = billing.not_driven(tx, header, calls)
    # The copy that a rewind makes of a Codex thread has no calls of its own to be known by.
    is_ours = imports.was_driven(tx, header.source, header.id, header.updated_at)
    if session is None and not (due or progress.has_due_calls) and (is_ours or not batch.turns):
        return Imported(None, len(calls)), None
    is_new = session is None
    session = session or _create(tx, header, settings, keeps_id=not at_home)
    merger = TurnMerger(tx, session, progress.known, stands_alone=batch.has_files)
    run_id = progress.run_id if step.continues else None
    for number, turn in enumerate(step.turns):
        run_id = merger.merge(turn, None if number else run_id)
    billed = billing.record(tx, settings, header, due, session.id, [each.id for each in earlier])
    head_id = last_heads.get(session.id)
    with_files = 0
    if batch.is_last:
        head_id = _finish(tx, session.id, header, merger, head_id)
        _set_workspace(tx, session, batch, identity)
        with_files = _add_files(tx, session, batch, merger)
        mark = batch.bookmark
        if mark and not session.active_run_id:  # or else the next import has to move the head
            imported_files.note(tx, mark.file, mark.bookmark, session.id, merger.stored_id(mark.entry))
    imports.note_session(tx, source, session.id, head_id)
    done = Imported(session.uid, len(calls) - len(due), is_new, merger.added, billed, merger.ids)
    return replace(done, snapshots=with_files, workspace=sessions.get(tx, session.id).workspace), run_id


def _was_erased(tx: Transaction, header: Header, source: bytes, earlier: list[Session]) -> bool:
    """Whether it holds something that was erased here, in a session that it could not be merged into."""
    uids = [header.id, *(each.uid for each in earlier)]
    return erasures.is_marked_source(tx, source) or any(erasures.is_gone_for_good(tx, uid) for uid in uids)


def _create(tx: Transaction, header: Header, config: Settings, *, keeps_id: bool) -> Session:
    """A file cannot waive approvals, so those settings are not imported. Nor can it loosen the server's sandbox."""
    created_at = header.created_at or now()
    settings = {
        "created_at": created_at,
        "updated_at": header.updated_at or created_at,
        "title": header.title,
        "user": header.user,
        "pinned": header.pinned,
        "archived": header.archived,
        "agent": header.agent if header.agent in agent_names(config) and header.workspace else BUILTIN,
        "model": header.model,
        "workspace": header.workspace,
        "instructions": header.instructions,
        "limits": _limits(header.limits),
        "sandbox": header.sandbox and strictest(header.sandbox, config.sandbox),
        "metadata": orjson.dumps(header.metadata).decode() if header.metadata else None,
        "imported_from": header.imported_from if header.source == NATIVE else header.source,
    }
    if keeps_id and header.source == NATIVE and re.fullmatch("[0-9a-f]{24}", header.id):
        settings["uid"] = header.id
    session = sessions.create(tx, header.origin, **sessions.columns(tx, settings))
    checkpoints.amend_first(tx, session.id, created_at=created_at)
    return session


def _reset(stored: str) -> ResetSettings:
    try:
        return ResetSettings.model_validate_json(stored)
    except ValueError:
        raise InvalidRequest("The session's `reset` is not valid.", param="session.reset") from None


def _limits(stored: str | None) -> Limits | None:
    try:
        return Limits.model_validate_json(stored) if stored else None
    except ValueError:
        raise InvalidRequest("The session's `limits` are not valid.", param="session.limits") from None


def _finish(
    tx: Transaction, session_id: int, header: Header, merger: TurnMerger, last_head_id: int | None
) -> int | None:
    """Returns the head that this import leaves. A session that has gone its own way here keeps its own."""
    session, head_id = sessions.get(tx, session_id), merger.stored_id(header.head)
    is_older = session.head_id is not None and header.updated_at < session.updated_at
    if session.head_id != last_head_id or session.active_run_id or is_older:
        return last_head_id
    if not erasures.has_any(tx, session.id):
        _pass_key(tx, session, header)
    path = entries.ancestry(tx, head_id)
    for entry_id in filter(None, map(merger.stored_id, header.pins)):
        if path.holds(tx, entry_id):
            pins.add(tx, session.id, entry_id)
    if head_id != session.head_id:
        heads.move(tx, session, head_id, updated_at=header.updated_at or session.updated_at)
        events.add(tx, session.id, "session.updated")
    return head_id


def _set_workspace(tx: Transaction, session: Session, batch: ImportBatch, identity: str | None) -> None:
    """A session that has files here already stays in their folder, unless the caller named another."""
    folder = batch.workspace
    if folder is None or (session.snapshot_id and not batch.moves):
        return
    if folder != session.workspace:
        require_idle(session)
        if session.worktree:
            raise Conflict("The session is here already, in a worktree of its own.", code="workspace_exists")
        if session.workspace:
            spans.relocate(tx, [session.id], session.workspace, folder)
        events.add(tx, session.id, "session.updated")
    sessions.amend(tx, session.id, workspace=folder, folder_id=identity, node=tx.node)


def _add_files(tx: Transaction, before: Session, batch: ImportBatch, merger: TurnMerger) -> int:
    """Returns how many checkpoints got files. The session's own position follows its head."""
    if batch.files is None:
        return 0
    session = sessions.get(tx, before.id)
    positions = PositionMerger(tx, session, batch.snapshots, merger.stored_id)
    added = positions.merge(batch.files)
    has_news = added or session.head_id != before.head_id
    is_at_head = session.head_id == merger.stored_id(batch.session.head)
    if not session.active_run_id and (session.snapshot_id is None or (has_news and is_at_head)):
        positions.follow(batch.files)
    return added


def _pass_key(tx: Transaction, session: Session, header: Header) -> None:
    """After a reset in the source, its key names another transcript. A session of our own keeps its key."""
    holder = sessions.with_key(tx, header.key)
    if holder and holder.imported_from == header.source and holder.updated_at < header.updated_at:
        sessions.amend(tx, holder.id, key=None)
    elif holder or not header.key:
        return
    keyed = {"key": header.key} | ({"reset": _reset(header.reset)} if header.reset else {})
    sessions.amend(tx, session.id, **sessions.columns(tx, keyed))
