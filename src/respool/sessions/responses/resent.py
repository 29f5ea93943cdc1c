"""Where a Response goes on from when its client sends the whole history, and what is new in that."""

from collections.abc import Callable, Sequence

from respool.context.view import Context
from respool.history import pairing
from respool.history.entries import (
    AssistantMessage,
    Entry,
    Message,
    ToolResult,
    are_large,
    opening_of,
    opening_text,
)
from respool.history.immutable import replace
from respool.history.parts import ToolCall
from respool.models.request import Prefix
from respool.sessions.core.contexts import ContextCache
from respool.sessions.core.locks import CompactionLocks
from respool.sessions.responses import matching
from respool.sessions.responses.matching import History, Match
from respool.sessions.responses.request import ResponseRequest
from respool.sessions.responses.start import Placed, Resent, Start, named_session
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import sessions
from respool.tasks import in_thread_if


class Placer:
    """Places one request's `messages`, in which every call has its result."""

    def __init__(
        self,
        db: Database,
        contexts: ContextCache,
        locks: CompactionLocks,
        request: ResponseRequest,
        messages: list[Message],
    ) -> None:
        self._db = db
        self._contexts = contexts
        self._locks = locks
        self._request = request
        self._opening = opening_of(messages)
        self._sent = messages[len(self._opening) :]

    async def place(self, is_due: Callable[[Context], bool]) -> Placed:
        """`is_due` says whether a context needs a compaction."""
        match, start = await self._match(may_be_trimmed=True)
        if match.digest is None:
            placed = await self._as_sent(match, start)
            if not (self._request.compaction.is_on and is_due(placed.context.staging(placed.messages))):
                return placed
            # A compaction covers a path, so this history needs one of its own.
            match, start = await self._match(may_be_trimmed=False)
        if not match.known:
            return self._anew()
        context, prefix = await self._contexts.at(match.tip_id)
        if context.revision and not self._request.compaction.is_on:
            return await self._as_sent(match, start)
        opening = opening_text(self._opening)
        if opening == opening_text(context.messages):
            return self._on(context, prefix, match, start)
        if self._request.compaction.threshold:  # its client is given the stored context, opening and all
            return self._anew()
        return self._on(context, prefix, match, replace(start, opening=opening))

    async def _match(self, *, may_be_trimmed: bool) -> tuple[Match, Start]:
        """A compaction that is under way at its place is waited for."""

        def read(tx: Transaction) -> tuple[Match, Start]:
            match = matching.find(tx, history, named_session(tx, request), may_be_trimmed=may_be_trimmed)
            was_idle = match.tip_id is not None and sessions.idle_at(tx, match.tip_id) is not None
            return match, Start([], match.tip_id, match.session_id, was_idle=was_idle)

        request = self._request
        history = History(self._sent, request.setup.instructions, request.end_user, request.digests)
        while True:
            match, start = await self._db.read(read)
            if not await self._locks.wait(match.tip_id):
                return match, start

    def _anew(self) -> Placed:
        messages = [*self._opening, *map(_to_store, self._sent)]
        resent = Resent(self._sent, 0, matching.empty_digest(self._db.caller, self._request.end_user))
        return Placed(Start(messages), Context(), Prefix(), (), messages, resent)

    async def _as_sent(self, match: Match, start: Start) -> Placed:
        """With a context of only what was sent, which is not the tree's and so cannot be edited."""
        known = [*self._sent[: match.known - len(match.overlap)], *match.overlap]
        context = await in_thread_if(are_large(known), lambda: context_of(known, match.tip_id))
        placed = self._on(context, Prefix(), match, replace(start, opening=opening_text(self._opening)))
        return replace(placed, has_tree_context=False)

    def _on(self, context: Context, prefix: Prefix, match: Match, start: Start) -> Placed:
        pending = pairing.open_calls(context.messages)
        new = _answering(pending, self._sent, match.known)
        resent = Resent(self._sent, match.known, match.digest and match.digest.copy(pending))
        return Placed(replace(start, incoming=new), context, prefix, pending, new, resent)


def context_of(messages: Sequence[Message], tip_id: int | None) -> Context:
    """A context of `messages` alone, in place of the tree's at `tip_id`."""
    entries = (Entry(tip_id or 0, None, None, 0, message) for message in messages)
    return replace(Context().extended(entries), tip_id=tip_id)


def _answering(pending: Sequence[ToolCall], sent: Sequence[Message], known: int) -> list[Message]:
    """The messages behind the `known` ones. Their first results get the ids that the calls are stored with."""
    step = sent[known - 1] if known else None
    calls = step.calls if isinstance(step, AssistantMessage) else ()
    stored_ids = {theirs.call_id: ours.call_id for theirs, ours in zip(calls, pending, strict=False)}
    new = [*map(_to_store, sent[known:])]
    for index, result in enumerate(new[: len(calls)]):
        assert isinstance(result, ToolResult)
        new[index] = replace(result, call_id=stored_ids[result.call_id])
    return new


def _to_store(message: Message) -> Message:
    """Always a copy: storing marks a message, and other requests may share this one."""
    return replace(message, original=None)
