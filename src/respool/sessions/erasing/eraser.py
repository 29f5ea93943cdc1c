"""Erasing an entry, a string or an end user. Once it has returned, no file of the data folder holds what went."""

from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from respool.errors import Conflict, Forbidden, InvalidRequest, NotFound
from respool.history.entries import Compaction, Message, text_of
from respool.history.erasure import ERASED, Secret
from respool.history.runs import STOPPED, Notice, Run
from respool.history.sessions import Session
from respool.history.users import digest_of, stored_name
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.lookups import entry_named, inherited_path, require_here
from respool.sessions.core.plans import PlanChanged, plan_of
from respool.sessions.core.workspaces import Workspaces
from respool.sessions.erasing import chats, finding
from respool.sessions.erasing.changes import Changes, write_changes
from respool.sessions.erasing.records import records_holding
from respool.sessions.erasing.report import Erased, Unreachable, report_of
from respool.sessions.retention.delete import delete_session
from respool.sessions.retention.sweep import Sweeper
from respool.sessions.runs.agent_position import AgentPosition
from respool.sessions.runs.stop import Stopper
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.gc import pruning
from respool.store.tables import (
    checkpoints,
    end_users,
    entries,
    erasures,
    holders,
    idempotency,
    imports,
    project_grants,
    resumable,
    runs,
    schedules,
    sessions,
)
from respool.store.tables.entries import Ancestry
from respool.tasks import uninterrupted
from respool.text import is_blank, listed

MAX_TEXT_LENGTH = 20_000
# A whole message's text is also looked for in the records that may quote it, unless it could be there by chance.
_QUOTING = ("title", "label", "run_message", "schedule")
_LEAST_TELLING_LENGTH = 8

_NOT_FOUND = Notice(
    "text_not_found", "Neither this entry nor its sessions hold that text. Letter case counts."
)
_MAY_BE_REPEATED = Notice(
    "later_entries_kept", "Later entries stay, and may repeat it. To reach those too, erase the text instead."
)
_PARENT_MAY_REPEAT = Notice(
    "parent_entries_kept", "The parent session keeps this child's task and answer. Erase those entries too."
)
_WORKTREES_GO = Notice("worktrees_removed", "These sessions' worktrees go with them, merged or not.")


@dataclass(frozen=True, slots=True)
class EraseRequest:
    """How to erase. With `snapshots`, the sessions concerned lose those too, and can no longer rewind files."""

    snapshots: bool = False
    dry_run: bool = False
    plan: str | None = None
    key: idempotency.Key | None = None


@dataclass(slots=True)
class _Job:
    """One erasure. `family` are the sessions that it looked through, and `turns` those of an end user.

    `awaited` are sessions whose background response has the string in its stored request.
    """

    changes: Changes
    family: list[Session]
    secret: Secret | None = None
    user: str | None = None
    turns: list[Run] = field(default_factory=list)
    deleted: list[Session] = field(default_factory=list)
    losing_files: list[Session] = field(default_factory=list)
    awaited: list[Session] = field(default_factory=list)
    grant_ids: list[int] = field(default_factory=list)
    schedule_ids: list[int] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)

    def surviving(self, tx: Transaction) -> list[Session]:
        """The sessions that it changes and leaves."""
        ids = {*self.changes.session_ids, *(each.id for each in (*self.losing_files, *self.awaited))}
        ids |= {run.session_id for run in self.turns}
        found = (sessions.get(tx, each) for each in sorted(ids - {each.id for each in self.deleted}))
        return [each for each in found if not each.deleted_at]


@dataclass(frozen=True, slots=True)
class _Preview:
    """A job, with its report and the sessions that must stand still for it."""

    job: _Job
    report: Erased
    unmoved: list[Session]


@dataclass(frozen=True, slots=True)
class Eraser:
    """Erases on request, after a preview if one is wanted."""

    contexts: ContextCache
    stopper: Stopper
    workspaces: Workspaces
    sweeper: Sweeper

    async def erase_entry(self, db: Database, ref: str, text: str | None, request: EraseRequest) -> Erased:
        """With `text`, only that string goes, from the entry and from all else that its sessions hold."""
        if text is not None and is_blank(text):
            raise InvalidRequest("`text` is blank. Leave it out to erase the whole entry.", param="text")
        return await self._erase(db, partial(_entry_job, ref=ref, text=text), request)

    async def erase_user(self, db: Database, name: str, request: EraseRequest) -> Erased:
        """Delete an end user's sessions, empty their turns in other sessions, and forget their name."""
        return await self._erase(db, partial(_user_job, name=stored_name(name) or ""), request)

    async def _erase(
        self, db: Database, find: Callable[[Transaction], _Job], request: EraseRequest
    ) -> Erased:
        def recall(tx: Transaction) -> Erased | None:
            return idempotency.recall(tx, request.key, Erased)

        async def look() -> _Preview:
            seen = await db.read_slowly(lambda tx: _preview(tx, find(tx), request))
            return replace(seen, report=replace(seen.report, plan=await plan_of(db, *_facts(seen.job))))

        async def carry_out() -> Erased:
            async with self._locked(first.unmoved):
                if earlier := await db.read(recall):
                    return earlier
                seen = await look()  # a compaction may have ended while we waited
                if request.plan not in (None, seen.report.plan):
                    raise PlanChanged(
                        "Other things would go than the preview showed, so nothing was erased.", seen.report
                    )
                _require_idle(seen.unmoved)
                done = replace(seen.report, plan=None)
                await self._write(db, seen, done, request.key)
            return await self._finish(db, seen.job, done)

        if earlier := await db.read(recall):
            return await self._swept(db, earlier)
        first = await look()
        return first.report if request.dry_run else await uninterrupted(carry_out())

    @asynccontextmanager
    async def _locked(self, some: list[Session]) -> AsyncIterator[None]:
        """In the order of their ids, so that two erasures cannot wait for each other."""
        async with AsyncExitStack() as stack:
            for session in some:
                await stack.enter_async_context(self.stopper.locks.on(session.id))
            yield

    async def _write(self, db: Database, seen: _Preview, done: Erased, key: idempotency.Key | None) -> None:
        def write(tx: Transaction) -> None:
            for run in job.turns:
                erasures.delete_response(tx, run.id)
            if job.user:
                chats.forget_sender(tx, job.user, job.turns, job.deleted)
            if job.secret:
                chats.erase_from_notices(tx, job.secret)
            for grant_id in job.grant_ids:
                project_grants.remove(tx, grant_id)
            for schedule_id in job.schedule_ids:
                schedules.remove(tx, schedule_id)
            for session in job.losing_files:
                pruning.drop_files(tx, session.id)
            for session in (*job.changes.holders, *job.deleted):
                _bar_imports(tx, session)
            changed = runs.by_id(tx, (each.run_id for each in job.changes.rewrites if each.loss == "content"))
            made = [*(run.uid for run in changed.values()), *done.sessions, *done.deleted_sessions]
            erasures.forget_requests(tx, job.changes.session_ids, made)
            if not idempotency.lookup(tx, key):
                idempotency.remember(tx, key, done)

        job = seen.job
        self.sweeper.has_leftovers = True
        await write_changes(db, self.contexts, job.changes, seen.unmoved, write)

    async def _finish(self, db: Database, job: _Job, done: Erased) -> Erased:
        for session in job.deleted:
            with suppress(NotFound):  # somebody else has just deleted it
                await delete_session(db, self.stopper, self.workspaces, self.sweeper, session.uid, force=True)
        if job.user:  # only now, since a run that is stopped bills its user by name
            await self._stop_unstored(db, job.user)
            await db.erase(partial(end_users.forget, name=job.user))
        return await self._swept(db, done)

    async def _stop_unstored(self, db: Database, user: str) -> None:
        """An end user's responses on this node that have no session to be found by."""
        for live in list(self.stopper.live):
            journal = live.turn.journal
            is_callers = db.caller.owner_id in (None, journal.db.caller.owner_id)
            if is_callers and not journal.is_stored and stored_name(journal.billing.end_user) == user:
                live.stop(STOPPED)
                await live.settled()

    async def _swept(self, db: Database, done: Erased) -> Erased:
        async with self.sweeper.exclusively():
            await self.sweeper.sweep()
            left = [] if await db.rebuild() else [Unreachable("page_remnants")]
            left += [] if await db.shrink() else [Unreachable("log")]
        return replace(done, unreachable=[*left, *done.unreachable])


def _bar_imports(tx: Transaction, session: Session) -> None:
    """The entries of an agent that we drove differ from those of its transcript, so an import would not find them."""
    erasures.mark_session(tx, session.id)
    for stored in {session.position, *(each.position for each in checkpoints.of(tx, session.id))}:
        if position := AgentPosition.read(stored).position:
            erasures.mark_source(tx, imports.digest(session.agent, position.session))


def _entry_job(tx: Transaction, ref: str, text: str | None) -> _Job:
    entry = entry_named(tx, ref)
    if text is not None:
        family, secret = finding.family_of(tx, entry), Secret(text)
        job = _Job(finding.for_string(tx, family, secret), family, secret)
        job.grant_ids = [each.id for each in project_grants.of_caller(tx) if secret.is_in(each.rule)]
        job.awaited = [each for each in family if _has_request_with(tx, each, secret)]
        job.warnings = [] if job.changes.session_ids or job.grant_ids or job.awaited else [_NOT_FOUND]
        return job
    if not isinstance(entry.body, Message | Compaction):
        raise InvalidRequest(f"A {entry.body.kind} holds no content to erase.", param="entry_id")
    changes = finding.for_entries(tx, dict.fromkeys([entry.id, *finding.copies_in_children(tx, entry)]))
    job = _Job(changes, finding.family_of(tx, entry))
    job.warnings = [_MAY_BE_REPEATED] if changes.last_id > entry.id else []
    job.warnings += [_PARENT_MAY_REPEAT] if finding.is_a_childs(tx, entry) else []
    words = text_of(entry.body).strip() if isinstance(entry.body, Message) else ""
    if _LEAST_TELLING_LENGTH <= len(words) <= MAX_TEXT_LENGTH and words != ERASED:
        retitled = {(cell.row_id, cell.column) for cell in changes.cells}
        found = records_holding(tx, job.family, Secret(words), _QUOTING)
        changes.cells += [cell for cell in found if (cell.row_id, cell.column) not in retitled]
    return job


def _has_request_with(tx: Transaction, session: Session, secret: Secret) -> bool:
    run_id = session.active_run_id
    if not (run_id and resumable.progress_of(tx, run_id)):
        return False
    return secret.is_in(resumable.request_of(tx, run_id).decode())


def _user_job(tx: Transaction, name: str) -> _Job:
    deleted = [sessions.get(tx, each) for each in erasures.sessions_of_user(tx, name)]
    # A child goes with its parent, also if that was given its end user later.
    children = [child for each in deleted for child in sessions.children(tx, each.id)]
    deleted += [each for each in children if each.end_user != name and not each.deleted_at]
    run_ids = erasures.runs_of_user(tx, name, digest_of(name))
    feeding = (schedule for each in deleted for schedule in schedules.of_session(tx, each.id))
    schedule_ids = sorted({each.id for each in (*feeding, *schedules.of_user(tx, name))})
    is_known = erasures.knows_user(tx, digest_of(name)) or chats.has_pairing(tx, name)
    if not (deleted or run_ids or schedule_ids or is_known):
        raise NotFound("There is no end user with this name.", param="user", code="user_not_found")
    turns = list(runs.by_id(tx, run_ids).values())
    own = (each for run in turns for each in entries.path(tx, run.end_id, after=run.start_id))
    targets = {entry.id for entry in own if isinstance(entry.body, Message)}
    for session in deleted:
        if session.worktree:
            require_here(session, tx.node)
        for heir in holders.heirs(tx, session.id):
            if heir.session.end_user != name:
                targets.update(_made_in(tx, session, heir.path))
    changes = finding.for_entries(tx, dict.fromkeys(targets))
    job = _Job(
        changes, changes.holders, user=name, turns=sorted(turns, key=lambda run: run.id), deleted=deleted
    )
    job.schedule_ids = schedule_ids
    job.warnings = [_WORKTREES_GO] if any(each.worktree for each in deleted) else []
    return job


def _made_in(tx: Transaction, session: Session, path: Ancestry) -> list[int]:
    """The entries on a path that a session has added to the history that it began with."""
    inherited = inherited_path(tx, session)
    held = holders.held_by(tx, session.id)
    ids = (row[0] for row in entries.outline(tx, path))
    return [each for each in ids if held.holds(tx, each) and not inherited.holds(tx, each)]


def _preview(tx: Transaction, job: _Job, request: EraseRequest) -> _Preview:
    if any(tx.caller.owner_id not in (None, each.owner_id) for each in job.changes.holders):
        message = (
            "A session that is not this key's shares these entries. Erasing them needs the server's token."
        )
        raise Forbidden(message, code="operator_only")
    if request.snapshots:
        job.losing_files = [each for each in job.family if each.snapshot_id and each not in job.deleted]
    report = report_of(
        tx,
        job.changes,
        deleted=job.deleted,
        losing_files=job.losing_files,
        secret=job.secret,
        others={
            "allowed_rules": len(job.grant_ids),
            "user_name": int(job.user is not None),
            "pairing": int(chats.has_pairing(tx, job.user)),
            "chat_notice": len(chats.notices_holding(tx, job.secret)),
            "schedule": len(job.schedule_ids),
        },
        warnings=job.warnings,
    )
    return _Preview(job, report, job.surviving(tx))


def _facts(job: _Job) -> list[object]:
    """A session that is deleted whole counts with its head, since it would take any new turn along."""
    subject = job.secret.text if job.secret else job.user
    deleted = [(each.id, each.head_id) for each in job.deleted]
    others = [[each.id for each in job.losing_files], [run.id for run in job.turns], job.grant_ids]
    return [subject, job.changes.facts(), deleted, others, job.schedule_ids]


def _require_idle(some: list[Session]) -> None:
    """A run has its context in memory, and would go on sending and repeating it."""
    if busy := [f"ses_{each.uid}" for each in some if each.active_run_id]:
        message = (
            f"A run is in progress in {listed(busy, 3)}, so nothing was erased. Wait for it, or stop it."
        )
        raise Conflict(message, code="session_busy")
