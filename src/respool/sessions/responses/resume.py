"""Going on with a background Response whose server has stopped or died."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from respool.context.view import Context
from respool.history import pairing
from respool.history.approvals import Answer
from respool.history.digests import Digest
from respool.history.entries import AssistantMessage, Entry, Message, Outcome, ToolResult, shown_blobs
from respool.history.keys import Caller
from respool.history.parts import ToolCall
from respool.history.runs import STOPPED, Ending, Run, Status
from respool.history.sessions import Session
from respool.history.usage import Charge
from respool.models.request import Prefix
from respool.sessions.compaction.window import CompactionPolicy
from respool.sessions.core import access
from respool.sessions.core.contexts import load_context
from respool.sessions.journal.journal import Journal
from respool.sessions.responses import matching, server_tools, stored
from respool.sessions.responses.background import BackgroundTurn, credentials_lost
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.resent import context_of
from respool.sessions.responses.respond import Responder
from respool.sessions.responses.saved import SavedRequest, decode
from respool.sessions.responses.sealing import Sealer, Sealing
from respool.sessions.responses.stored import ResponseView
from respool.sessions.responses.turn import LiveResponse, StreamListener
from respool.store.db.database import Database
from respool.store.db.packing import DAMAGE
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, keys, ledger, open_steps, resumable, runs
from respool.store.tables.resumable import Progress

log = logging.getLogger(__name__)

# A response may be what kills its server, and a step may take longer than a server lives.
MAX_CRASHES = 3
MAX_RESUMES = 100
# Each server gives a response's items ids of its own, since a client may have seen those of a step that was cut.
_IDS_PER_SERVER = 10**6

_GIVEN_UP = Ending(
    Status.FAILED,
    "resume_limit",
    f"The response was resumed too often: the limit is {MAX_RESUMES} times, and {MAX_CRASHES} after a crash.",
)
_RESUMED = "The server stopped, and the response was resumed. A step that was under way was begun afresh."

NewListener = Callable[[Sealer | None], StreamListener]


@dataclass(frozen=True, slots=True)
class _Found:
    """All that is stored of an unfinished response. `pending` are the calls that were open before it.

    `billed` are its rows in the ledger, and `was_edited` says that it has compacted or masked its context.
    """

    caller: Caller
    progress: Progress
    saved: SavedRequest
    view: ResponseView
    context: Context
    pending: tuple[ToolCall, ...]
    billed: list[Charge]
    was_edited: bool
    is_cancelled: bool

    @property
    def ending(self) -> Ending | None:
        """Why it cannot go on."""
        if self.is_cancelled:
            return STOPPED
        if self.saved.private:
            return credentials_lost(self.saved)
        is_over_limit = self.progress.crashes > MAX_CRASHES or self.progress.resumes > MAX_RESUMES
        return _GIVEN_UP if is_over_limit else None


@dataclass(frozen=True, slots=True)
class Resumer:
    """Picks up the Responses that a server left. `new_listener` makes what their streams are followed through."""

    responder: Responder
    sealing: Sealing
    new_listener: NewListener

    async def pick_up(self, db: Database, session: Session, run: Run, *, may_run: bool) -> None:
        """Unless it `may_run`, a background response is left as it is stored, and can only be cancelled."""
        if may_run:  # first of all, since reading it may be what kills a server
            await db.write(partial(_count_resume, run_id=run.id), is_vital=True)
        try:
            found = await db.read(partial(_find, run=run))
        except DAMAGE:
            log.error("The background response %s cannot be read, and so not resumed.", run.uid)
            await db.write(partial(resumable.remove, run_id=run.id), is_vital=True)
            found = None
        if found is None:
            return await self.responder.interrupt(db, session, run)

        db, details = db.acting_for(found.caller), found.view.details
        sealer = await self.sealing.sealer(db) if details.seals or details.context_management else None
        resumes = found.progress.resumes + (not may_run)
        journal = self._journal(db, session, found, resumes)
        request = _request(found)
        digest = await asyncio.to_thread(_digest, found)
        listener = await asyncio.to_thread(self.new_listener, sealer)  # it may have modules to load
        turn = BackgroundTurn(journal, request, found.view.setup, listener, digest, found.saved)
        turn.compacted, turn.was_edited = found.view.compacted, found.was_edited
        turn.is_parked = not (may_run or found.ending)
        _close_cut_call(turn, found)

        live = self.responder.live.start(turn, partial(self._work, turn, request, found))
        opening = replace(found.view, run=replace(run, warnings=()), pending=found.pending)
        turn.listener.begin(LiveResponse(live, turn, request, opening, resumes))
        if ending := found.ending:
            live.stop(ending)
            await live.settled()
        return None

    def _journal(self, db: Database, session: Session, found: _Found, resumes: int) -> Journal:
        responder, saved, view = self.responder, found.saved, found.view
        journal = Journal(responder.journals, db, view.run, found.context, Prefix(), responder.limits())
        journal.head_id = session.head_id
        journal.billing.end_user = saved.end_user
        journal.has_tree_context = saved.context is None
        journal.restore(view.messages, view.details.inputs, found.billed, resumes * _IDS_PER_SERVER)
        if not view.messages:
            journal.add_input(saved.inputs)
        if found.progress.cut_call:
            journal.bill(found.progress.cut_call)
        for notice in saved.warnings:
            journal.warn(notice.code, notice.message)
        return journal

    async def _work(self, turn: BackgroundTurn, request: ResponseRequest, found: _Found) -> Ending:
        """The key's grants, the budgets, the config's rules and the servers' tools count as they are now."""
        if turn.is_parked:
            return await asyncio.Future()
        journal, builtin, saved = turn.journal, self.responder.builtin, found.saved
        journal.warn("resumed", _RESUMED)
        await journal.db.read(access.require_valid_key)
        access.require_model(journal.db.caller, builtin.models.router, request.model)
        model = await builtin.model(request.model)
        offer = await server_tools.offer_for(journal.db, builtin, request, *model)
        turn.setup = offer.setup
        tools = server_tools.tools_to_run(
            journal.db, offer, journal.run.session_id, found.progress.tool_calls
        )
        policy = saved.compaction if journal.has_tree_context else CompactionPolicy(is_on=False)
        agent = builtin.build(turn, journal, model, offer.models_setup, tools, policy, saved.sent)
        if agent.tools:
            for call in _still_to_run(turn, found):
                await agent.tools.answer(call, len(request.answers), turn.fill_in)
        return await agent.run(turn)


def _count_resume(tx: Transaction, run_id: int) -> None:
    """If even ending it has killed a server, it is ended unread."""
    resumable.count_resume(tx, run_id)
    progress = resumable.progress_of(tx, run_id)
    if progress and progress.crashes > MAX_CRASHES + 1:
        resumable.remove(tx, run_id)


def _find(tx: Transaction, run: Run) -> _Found | None:
    """None for a response that was not made to be resumed."""
    progress = resumable.progress_of(tx, run.id)
    if progress is None:
        return None
    saved = decode(resumable.request_of(tx, run.id))
    path = entries.path(tx, run.end_id, after=run.start_id)
    pending = (
        open_steps.open_calls(tx, run.start_id)
        if saved.context is None
        else pairing.open_calls(saved.context)
    )
    billed = [charge for charge, run_id, _ in ledger.charges_of(tx, run.session_id) if run_id == run.id]
    return _Found(
        caller=Caller(keys.get(tx, progress.caller_id)) if progress.caller_id else tx.caller,
        progress=progress,
        saved=saved,
        view=stored.view_of(tx, run),
        context=_context(tx, run, saved, path),
        pending=pending,
        billed=billed,
        was_edited=not all(isinstance(entry.body, Message) for entry in path),
        is_cancelled=runs.stop_code(tx, run.id) is not None,
    )


def _context(tx: Transaction, run: Run, saved: SavedRequest, path: list[Entry]) -> Context:
    if saved.context is None:
        return load_context(tx, run.end_id) if run.end_id else Context()
    blobs.fill(tx, (blob for entry in path for blob in shown_blobs(entry.body)))
    return context_of(saved.context, run.start_id).extended(path)


def _request(found: _Found) -> ResponseRequest:
    view, saved = found.view, found.saved
    setup = server_tools.without_served(view.setup)
    has_called = any(isinstance(each, AssistantMessage) for each in view.messages[view.details.inputs :])
    if has_called and setup.options.tool_choice == "required":  # that holds only until the first call
        free = replace(setup.options, tool_choice="auto", forced_tool=None, forced_hosted=None)
        setup = replace(setup, options=free)
    return ResponseRequest(
        view.run.model,
        list(saved.inputs),
        setup,
        view.details,
        servers=saved.servers,
        answers=dict.fromkeys(view.details.approved, Answer(True)),
        compaction=saved.compaction,
        end_user=saved.end_user,
    )


def _digest(found: _Found) -> Digest | None:
    """Of the history before the input."""
    if not found.saved.is_indexed:
        return None
    digest = matching.empty_digest(found.caller, found.saved.end_user)
    digest.add(found.saved.sent[: found.view.details.resent])
    return digest.copy(found.pending)


def _close_cut_call(turn: BackgroundTurn, found: _Found) -> None:
    """A tool call that had begun and has no result never runs again."""
    approved = _still_to_run(turn, found)
    store = turn.fill_in if approved else turn.journal.add
    for call in approved or turn.journal.open_calls():
        if call.call_id == found.progress.call_id:
            store(pairing.close(call, Outcome.UNKNOWN))


def _still_to_run(turn: BackgroundTurn, found: _Found) -> list[ToolCall]:
    """The calls that the input approved. Until one has run, a result without an id keeps its place."""
    staged = turn.journal.staged
    waiting = {each.call_id for each in staged if isinstance(each, ToolResult) and each.id is None}
    waiting &= set(found.view.details.approved)
    return [call for call in server_tools.last_calls(found.pending, staged) if call.call_id in waiting]
