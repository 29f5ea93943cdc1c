"""The Responses of a session that are running, or that ended without completing.

The head stays at their parent, so a session's entries show nothing of them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from respool.history.entries import AssistantMessage, Message, UserMessage, text_of
from respool.history.runs import Run, Status
from respool.sessions.core.lookups import session_named
from respool.sessions.core.run_settings import decode_settings
from respool.sessions.runs.live import LiveRuns
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import entries, runs
from respool.text import abridge

MAX_RESPONSES = 50
MAX_RUNS_SEARCHED = 1000
QUESTION_LENGTH = 2000
ANSWER_LENGTH = 20_000

_STRIDE = 50


@dataclass(frozen=True, slots=True)
class UnfinishedResponse:
    """A response with its question and what there is of its answer. The question is None if it is not known."""

    run: Run
    question: str | None
    answer: str = ""


def question_in(inputs: Sequence[Message]) -> str:
    """The last thing that the user said. It is empty for input such as tool results."""
    for message in reversed(inputs):
        if isinstance(message, UserMessage) and message.role == "user":
            return abridge(text_of(message), QUESTION_LENGTH)
        if isinstance(message, AssistantMessage):
            break
    return ""


async def unfinished_responses(
    db: Database, live_runs: LiveRuns, session_uid: str, from_id: int
) -> list[UnfinishedResponse]:
    """The newest that go on from the entry `from_id` or a later one, oldest first."""

    def read(tx: Transaction) -> list[UnfinishedResponse]:
        recent = _runs_from(tx, session_named(tx, session_uid).id, from_id)
        found = (run for run in recent if run.is_response and run.status is not Status.COMPLETED)
        return [_stored(tx, run) for run in islice(found, MAX_RESPONSES)]

    return [_with_live_input(live_runs, each) for each in reversed(await db.read(read))]


def _runs_from(tx: Transaction, session_id: int, from_id: int) -> Iterator[Run]:
    before_id = None
    for _ in range(MAX_RUNS_SEARCHED // _STRIDE):
        page = runs.newest(tx, session_id, before_id, _STRIDE)
        wanted = [run for run in page if (run.start_id or 0) >= from_id]
        yield from wanted
        if len(page) < _STRIDE or not wanted:
            return
        before_id = page[-1].id


def _stored(tx: Transaction, run: Run) -> UnfinishedResponse:
    _, details = decode_settings(runs.get_settings(tx, run.id))
    path = entries.path(tx, run.end_id, after=run.start_id)
    messages = [entry.body for entry in path if isinstance(entry.body, Message)]
    if not messages:
        return UnfinishedResponse(run, details.question)
    steps = [text_of(each) for each in messages[details.inputs :] if isinstance(each, AssistantMessage)]
    answer = abridge("\n\n".join(filter(None, steps)), ANSWER_LENGTH)
    return UnfinishedResponse(run, question_in(messages[: details.inputs]), answer)


def _with_live_input(live_runs: LiveRuns, response: UnfinishedResponse) -> UnfinishedResponse:
    """Input is stored together with its answer. Until then only the node that runs it has it."""
    live = live_runs.get(response.run.uid)
    if response.question is not None or live is None:
        return response
    asked = [
        each for each in live.turn.journal.added if not (isinstance(each, AssistantMessage) and each.route)
    ]
    return replace(response, question=question_in(asked))
