"""Recognises the answers that a client copies from its responses into a conversation.

The Agents SDK keeps its history in a conversation, and sends all of it with each request, without naming the
conversation or keeping ids. So the same words are in a chain of responses, which has to go when the conversation does.
"""

from functools import partial

from respool.history.digests import content_of
from respool.history.entries import AssistantMessage, Entry, UserMessage
from respool.history.removals import Removals
from respool.history.sessions import Session
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import copied_answers, entries

# How far back the two histories are compared, and how many answers of one request are looked up.
_COMPARED_ENTRIES = 60
_MAX_ANSWERS = 20


async def note_copies(db: Database, conversation: Session, added: list[Entry]) -> None:
    def claim(tx: Transaction, run_ids: list[int], entry_id: int) -> bool:
        return any(copied_answers.record(tx, run_id, conversation.id, entry_id) for run_id in run_ids)

    answers = [entry for entry in added if isinstance(entry.body, AssistantMessage)]
    for answer in answers[-_MAX_ANSWERS:]:
        if run_ids := await db.read(partial(_originals, conversation=conversation, answer=answer)):
            await db.write(partial(claim, run_ids=run_ids, entry_id=answer.id))


def _originals(tx: Transaction, conversation: Session, answer: Entry) -> list[int]:
    """The responses whose history ends as the conversation does at `answer`, the longest match first."""
    assert isinstance(answer.body, AssistantMessage)
    content = content_of(answer.body)
    ours: list[bytes] = []
    lengths: dict[int, int] = {}
    for run_id, end_id in copied_answers.candidates(tx, conversation):
        [last] = entries.get_all(tx, [end_id])
        if isinstance(last.body, AssistantMessage) and content_of(last.body) == content:
            ours = ours or _last_words(tx, answer.id)
            pairs = list(zip(ours, _last_words(tx, end_id), strict=False))
            if len(pairs) > 1 and all(one == other for one, other in pairs):
                lengths[run_id] = len(pairs)
    return sorted(lengths, key=lambda run_id: -lengths[run_id])


def _last_words(tx: Transaction, tip_id: int) -> list[bytes]:
    """Prompts and answers, newest first. A chain may keep only an excerpt of a tool's result."""
    tail = entries.path(tx, tip_id, limit=_COMPARED_ENTRIES)
    bodies = [entry.body for entry in reversed(Removals(tail).surviving(tail))]
    return [
        content_of(body)
        for body in bodies
        if isinstance(body, AssistantMessage) or (isinstance(body, UserMessage) and body.role == "user")
    ]
