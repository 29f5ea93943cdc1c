"""Where a Response goes on from, and the session that it claims there."""

from dataclasses import dataclass, replace

from respool.errors import InvalidRequest
from respool.history import overlap
from respool.history.entries import AssistantMessage, Message
from respool.history.items import with_ids
from respool.history.removals import Removals
from respool.history.runs import Run, Status
from respool.history.sessions import Session
from respool.sessions.core import access
from respool.sessions.node.node import Runtime
from respool.sessions.responses.conversations import conversation_named, require_unlocked
from respool.sessions.responses.request import ResponseRequest
from respool.store.db.transaction import Transaction
from respool.store.tables import continuations, entries, idempotency, runs, sessions
from respool.store.tables.runs import EncodedSettings


class AlreadyMade(Exception):
    """An earlier request with the same Idempotency-Key made the run whose uid this carries."""


class MovedMeanwhile(Exception):
    """The place to go on from moved, or was erased, between our reading it and our claiming it."""


@dataclass(frozen=True, slots=True)
class Start:
    """`incoming` is the input without what the history holds already. `session_id` is the parent's."""

    incoming: list[Message]
    tip_id: int | None = None
    session_id: int | None = None


async def starting_point(runtime: Runtime, ask: ResponseRequest) -> Start:
    """A compaction that is under way there is waited for."""
    while ask.parent_uid is not None or ask.conversation_uid is not None:
        start = await runtime.db.read(lambda tx: _locate(tx, ask))
        if not await runtime.turnstile.wait(start.tip_id):
            return start
    return Start(ask.messages)


def admit(
    tx: Transaction, runtime: Runtime, run: Run, brief: EncodedSettings, ask: ResponseRequest, start: Start
) -> tuple[Run, Session]:
    if made := idempotency.lookup(tx, ask.key):
        raise AlreadyMade(made)
    session = _conversation(tx, ask, start) if ask.conversation_uid is not None else _chain(tx, start)
    access.require_room(tx, session.id, runtime.unstored)
    run = runs.create(tx, replace(run, session_id=session.id), brief)
    sessions.update(tx, session.id, active_run_id=run.id, model=run.model)
    idempotency.claim(tx, ask.key, run.uid)
    return run, session


def _locate(tx: Transaction, ask: ResponseRequest) -> Start:
    if made := idempotency.lookup(tx, ask.key if ask.store else None):
        raise AlreadyMade(made)
    if ask.conversation_uid is not None:
        session = conversation_named(tx, ask.conversation_uid, "conversation")
        require_unlocked(tx, session)
        return Start(_new_input(tx, ask, session.head_id), session.head_id, session.id)
    parent = runs.find(tx, ask.parent_uid or "")
    if parent is None or not parent.is_response:
        raise _bad_parent("There is no stored response with this id.", "previous_response_not_found")
    if parent.status is not Status.COMPLETED:
        state = "did not complete: continue from its parent" if parent.status.is_final else "has not finished"
        raise _bad_parent(f"The previous response {state}.", "previous_response_not_completed")
    return Start(
        _new_input(tx, ask, parent.end_id), continuations.follow(tx, parent.end_id), parent.session_id
    )


def _new_input(tx: Transaction, ask: ResponseRequest, end_id: int | None) -> list[Message]:
    if not any(isinstance(message, AssistantMessage) or message.id for message in ask.messages):
        return ask.messages
    # History that is sent again ends where ours ends, so it is found within about its own length.
    recent = entries.path(tx, end_id, limit=2 * len(ask.messages) + 100)
    known = overlap.item_ids(with_ids(entry).body for entry in Removals(recent).surviving(recent))
    return list(overlap.without_overlap(ask.messages, known))


def _conversation(tx: Transaction, ask: ResponseRequest, start: Start) -> Session:
    session = conversation_named(tx, ask.conversation_uid or "", "conversation")
    require_unlocked(tx, session)
    if (session.id, session.head_id) != (start.session_id, start.tip_id):
        raise MovedMeanwhile
    return session


def _chain(tx: Transaction, start: Start) -> Session:
    """The first request to continue a chain keeps its session. Any other forks, which copies nothing."""
    tip_id = start.tip_id
    if start.session_id is None or tip_id is None:
        return sessions.create(tx, "response")
    if continuations.follow(tx, tip_id) != tip_id or not entries.exists(tx, tip_id):
        raise MovedMeanwhile
    return sessions.idle_at(tx, tip_id) or sessions.branch(
        tx, sessions.get(tx, start.session_id), tip_id, "response"
    )


def _bad_parent(message: str, code: str) -> InvalidRequest:
    return InvalidRequest(message, param="previous_response_id", code=code)
