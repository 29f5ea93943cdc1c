"""Where a Response goes on from, and the session that it claims there."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from respool.context.view import Context
from respool.errors import InvalidRequest
from respool.history import overlap
from respool.history.digests import Digest
from respool.history.entries import Message
from respool.history.immutable import immutable
from respool.history.items import with_ids
from respool.history.parts import ToolCall
from respool.history.removals import Removals
from respool.history.runs import Status
from respool.history.sessions import BUILTIN, TITLE_LENGTH, Session, title_from
from respool.models.request import Prefix
from respool.sessions.core.locks import CompactionLocks
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.journal import heads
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


@immutable
class Start:
    """The place to go on from. `incoming` is the input without what is there already, `session_id` the parent's.

    `opening` is as in `Setup`. `was_idle` says that a session which ended there was free when it was found.
    One that `is_guess` was remembered and not read, so nothing is known of its parent yet.
    """

    incoming: list[Message]
    tip_id: int | None = None
    session_id: int | None = None
    opening: str | None = None
    was_idle: bool = False
    is_guess: bool = False


@dataclass(frozen=True, slots=True)
class Resent:
    """A history as its client sent it. The first `known` messages are stored, and `digest` is as in `Match`."""

    messages: Sequence[Message] = ()
    known: int = 0
    digest: Digest | None = None


@immutable
class Placed:
    """A request at its place. `messages` are its input, and `pending` the calls that were open before it."""

    start: Start
    context: Context
    prefix: Prefix
    pending: tuple[ToolCall, ...]
    messages: list[Message]
    resent: Resent = Resent()
    has_tree_context: bool = True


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
    if start.is_guess:
        return _where_guessed(tx, request, start)
    if tip_id is not None and not entries.exists(tx, tip_id):
        raise HeadMoved
    if request.holds_history and request.session_name:
        return _under_its_name(tx, request, start)
    if start.session_id is None or tip_id is None:
        return sessions.create(tx, "response", title=title_from(start.incoming))
    if continuations.follow(tx, tip_id) != tip_id:
        raise HeadMoved
    if idle := sessions.idle_at(tx, tip_id):
        return idle
    if start.was_idle:  # a client with the same history was quicker, and its own session may be free
        raise HeadMoved
    return _fork(tx, sessions.get(tx, start.session_id), start)


def named_session(tx: Transaction, request: ResponseRequest) -> Session | None:
    """The name is a session's id or its key. After a rotation, it leads to the session that goes on."""
    name = request.session_name
    if name is None:
        return None
    session = sessions.find(tx, name.removeprefix("ses_")) or sessions.with_key(tx, name)
    while session and session.successor_id:
        session = sessions.get(tx, session.successor_id)
    if session and (session.agent != BUILTIN or session.workspace):
        message = "`X-Session-Id` names a session with a workspace or another agent. Choose another name."
        raise InvalidRequest(message, param="X-Session-Id", code="invalid_session")
    return None if session is None or session.deleted_at else session


def _where_guessed(tx: Transaction, request: ResponseRequest, start: Start) -> Session:
    assert request.parent_uid and start.session_id and start.tip_id
    if not runs.is_continued_from(tx, request.parent_uid, start.tip_id):
        raise HeadMoved
    return sessions.idle_at(tx, start.tip_id) or _fork(tx, sessions.get(tx, start.session_id), start)


def _under_its_name(tx: Transaction, request: ResponseRequest, start: Start) -> Session:
    """The named session follows its client to another branch. Only a request that finds it busy gets a fork."""
    session = named_session(tx, request)
    if session and start.tip_id is None and (apart := _apart_from_side_task(tx, request, start, session)):
        return apart
    if session is None and start.session_id is None:
        return sessions.create(tx, "response", key=request.session_name, title=title_from(start.incoming))
    if session is None:
        return _fork(tx, sessions.get(tx, start.session_id or 0), start, key=request.session_name)
    is_busy = bool(session.active_run_id or runs.next_to_start(tx, session.id))
    if session.head_id == start.tip_id and not is_busy:
        return session
    idle = sessions.idle_at(tx, start.tip_id) if start.tip_id else None
    if idle and idle.parent_id == session.id and idle.key is None:
        return idle
    if is_busy:
        return _fork(tx, session, start)
    heads.jump(tx, session.id, start.tip_id)
    return sessions.get(tx, session.id)


def _apart_from_side_task(
    tx: Transaction, request: ResponseRequest, start: Start, named: Session
) -> Session | None:
    """An agent's side task, such as finding a title, has no tools. It must not hold the session of the agent's turns.

    So it gets a fork, or gives up the name if it came first.
    """
    earlier = runs.newest(tx, named.id, None, 2)
    if not earlier:
        return None
    had_tools = bool(decode_settings(runs.get_settings(tx, earlier[0].id))[0].tools)
    if had_tools and not request.setup.tools:
        return _fork(tx, named, start)
    is_named_by_it = len(earlier) == 1 and named.origin == "response" and named.key == request.session_name
    if is_named_by_it and request.setup.tools and not had_tools:
        sessions.amend(tx, named.id, key=None)
        return sessions.create(tx, "response", key=named.key, title=title_from(start.incoming))
    return None


def _fork(tx: Transaction, source: Session, start: Start, key: str | None = None) -> Session:
    title = title_from(start.incoming)
    if start.tip_id is not None:
        title = _branch_title(source.title, sessions.count_forks(tx, source.id), start.incoming)
    return sessions.branch(tx, source, start.tip_id, "response", title=title, key=key)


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
    setup, _ = decode_settings(runs.get_options(tx, parent.id))
    tip_id = continuations.follow(tx, parent.end_id)
    return Start(_new_input(tx, request, parent.end_id), tip_id, parent.session_id, setup.opening)


def _new_input(tx: Transaction, request: ResponseRequest, end_id: int | None) -> list[Message]:
    if not overlap.may_overlap(request.messages):
        return request.messages
    # History that is sent again ends where ours ends, so it is found within about its own length.
    recent = entries.path(tx, end_id, limit=2 * len(request.messages) + 100)
    history = [with_ids(entry).body for entry in Removals(recent).surviving(recent)]
    return list(overlap.new_in(request.messages, history))


def _bad_parent(message: str, code: str) -> InvalidRequest:
    return InvalidRequest(message, param="previous_response_id", code=code)
