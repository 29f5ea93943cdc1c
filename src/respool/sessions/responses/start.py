"""Where a Response goes on from, and the session that it claims there."""

import re
from dataclasses import dataclass

from respool.errors import InvalidRequest
from respool.history import overlap
from respool.history.entries import AssistantMessage, Message
from respool.history.items import with_ids
from respool.history.removals import Removals
from respool.history.runs import Status
from respool.history.sessions import TITLE_LENGTH, Session, title_from
from respool.sessions.core.locks import CompactionLocks
from respool.sessions.journal.heads import HeadMoved
from respool.sessions.responses.conversations import conversation_named, require_unlocked
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.unfinished import question_in
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import continuations, entries, idempotency, runs, sessions
from respool.text import one_line

_BRANCH_TITLE = re.compile(r"Branch ([\d.]+)(?:: .*?)?(?: · (.*))?")


class AlreadyMade(Exception):
    """An earlier request with the same Idempotency-Key made the run whose uid this carries."""


@dataclass(frozen=True, slots=True)
class Start:
    """The place to go on from. `incoming` is the input without what is there already, `session_id` the parent's."""

    incoming: list[Message]
    tip_id: int | None = None
    session_id: int | None = None


async def starting_point(db: Database, locks: CompactionLocks, request: ResponseRequest) -> Start:
    """A compaction that is under way there is waited for."""
    while request.parent_uid is not None or request.conversation_uid is not None:
        start = await db.read(lambda tx: _locate(tx, request))
        if not await locks.wait(start.tip_id):
            return start
    return Start(request.messages)


def session_for(tx: Transaction, request: ResponseRequest, start: Start) -> Session:
    """The session that the run goes into. Raises `HeadMoved` if `start` has moved or was erased since it was read.

    The first request to continue a chain keeps its session. Any other forks, which copies nothing.
    """
    tip_id = start.tip_id
    if request.conversation_uid is not None:
        session = _idle_conversation(tx, request.conversation_uid)
        if (session.id, session.head_id) != (start.session_id, tip_id):
            raise HeadMoved
        return session
    if start.session_id is None or tip_id is None:
        return sessions.create(tx, "response", title=title_from(start.incoming))
    if continuations.follow(tx, tip_id) != tip_id or not entries.exists(tx, tip_id):
        raise HeadMoved
    if idle := sessions.idle_at(tx, tip_id):
        return idle
    source = sessions.get(tx, start.session_id)
    title = _branch_title(source.title, sessions.count_forks(tx, source.id), start.incoming)
    return sessions.branch(tx, source, tip_id, "response", title=title)


def _branch_title(source_title: str | None, earlier_forks: int, incoming: list[Message]) -> str:
    """As in "Branch 2: its question · the chain's title". A list cuts titles short, so what differs comes first.

    The chain itself counts as the first branch, and the branches of branch 2 are 2.1, 2.2 and so on.
    """
    nested = _BRANCH_TITLE.fullmatch(source_title or "")
    number = f"{nested[1]}.{earlier_forks + 1}" if nested else earlier_forks + 2
    chain = nested[2] if nested else source_title
    question = one_line(question_in(incoming), TITLE_LENGTH // 2)
    title = f"Branch {number}" + (f": {question}" if question else "") + (f" · {chain}" if chain else "")
    return one_line(title, TITLE_LENGTH)


def _idle_conversation(tx: Transaction, uid: str) -> Session:
    session = conversation_named(tx, uid, "conversation")
    require_unlocked(tx, session)
    return session


def _locate(tx: Transaction, request: ResponseRequest) -> Start:
    if made := idempotency.lookup(tx, request.key if request.store else None):
        raise AlreadyMade(made)
    if request.conversation_uid is not None:
        session = _idle_conversation(tx, request.conversation_uid)
        return Start(_new_input(tx, request, session.head_id), session.head_id, session.id)
    parent = runs.find(tx, request.parent_uid or "")
    if parent is None or not parent.is_response:
        raise _bad_parent("There is no stored response with this id.", "previous_response_not_found")
    if parent.status is not Status.COMPLETED:
        state = "did not complete: continue from its parent" if parent.status.is_final else "has not finished"
        raise _bad_parent(f"The previous response {state}.", "previous_response_not_completed")
    return Start(
        _new_input(tx, request, parent.end_id), continuations.follow(tx, parent.end_id), parent.session_id
    )


def _new_input(tx: Transaction, request: ResponseRequest, end_id: int | None) -> list[Message]:
    if not any(isinstance(message, AssistantMessage) or message.id for message in request.messages):
        return request.messages
    # History that is sent again ends where ours ends, so it is found within about its own length.
    recent = entries.path(tx, end_id, limit=2 * len(request.messages) + 100)
    known = overlap.item_ids(with_ids(entry).body for entry in Removals(recent).surviving(recent))
    return list(overlap.without_overlap(request.messages, known))


def _bad_parent(message: str, code: str) -> InvalidRequest:
    return InvalidRequest(message, param="previous_response_id", code=code)
