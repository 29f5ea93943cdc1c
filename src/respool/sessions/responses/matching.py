"""Finds the place in the tree of a history that its client sent whole. A miss only stores that history once more."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from respool.history.digests import Digest, DigestMemo, content_of, content_of_calls
from respool.history.entries import AssistantMessage, Message, shown_blobs
from respool.history.keys import Caller
from respool.history.parts import Blob, ToolCall
from respool.history.removals import Removals
from respool.history.sessions import Session
from respool.store.db.transaction import Transaction
from respool.store.tables import answers, blobs, checkpoints, continuations, entries, open_steps, runs
from respool.store.tables.answers import Answer

# How far back a history may have been changed, in answers, and still be matched up to there.
MAX_LOOKUPS = 1000
# How many entries a client that trims its history may go back.
MAX_TAKEN_BACK = 200


@dataclass(frozen=True, slots=True)
class History:
    """A conversation as its client sent it, without the instructions that open it."""

    messages: Sequence[Message]
    instructions: str | None
    end_user: str | None
    digests: DigestMemo


@dataclass(frozen=True, slots=True)
class Match:
    """The first `known` messages end at `tip_id`, in the session `session_id`.

    If they are the whole path to there, `digest` is theirs. If the client has trimmed its history, there is none,
    and `overlap` has the stored form of as many of the last of them as are on the path.
    """

    digest: Digest | None
    known: int = 0
    tip_id: int | None = None
    session_id: int | None = None
    overlap: tuple[Message, ...] = ()


def find(tx: Transaction, history: History, named: Session | None, *, may_be_trimmed: bool) -> Match:
    """Only a client that names its session can be followed when it trims."""
    whole = _longest_prefix(tx, history, named)
    answered = _through_last_answer(history.messages)
    if named is None or not may_be_trimmed or (whole.known and whole.known == answered):
        return whole
    if answered:
        return _overlap(tx, history.messages[:answered], named) or whole
    return Match(None, 0, named.head_id, named.id) if _is_next_input(tx, history, named) else whole


def empty_digest(caller: Caller, end_user: str | None) -> Digest:
    """A history is matched only within one key and one end user."""
    return Digest(caller.owner_id or 0, end_user)


def _longest_prefix(tx: Transaction, history: History, named: Session | None) -> Match:
    """Only a model's answer ends one: clients that open with the same words are not the same client."""
    empty = empty_digest(tx.caller, history.end_user)
    for count, step, digest in _prefixes(empty, history):
        found = [each for each in answers.with_digest(tx, digest.value()) if _is_open_to(tx, named, each)]
        if answer := _likeliest(tx, found, step, history.instructions):
            return Match(digest, count, continuations.follow(tx, answer.entry_id), answer.session_id)
    return Match(empty)


def _prefixes(empty: Digest, history: History) -> Iterator[tuple[int, AssistantMessage, Digest]]:
    """Those that end in an answer, longest first. That one is nearly always found, so the others wait."""
    messages = history.messages
    if count := _through_last_answer(messages):
        last = messages[count - 1]
        assert isinstance(last, AssistantMessage)
        yield count, last, history.digests.digest_of(empty, messages[:count])
    steps = [(count, each) for count, each in enumerate(messages, 1) if isinstance(each, AssistantMessage)]
    running, done, prefixes = empty.copy(), 0, []
    for count, step in steps[-MAX_LOOKUPS:-1]:
        running.add(messages[done:count])
        prefixes.append((count, step, running.copy()))
        done = count
    yield from reversed(prefixes)


def _is_open_to(tx: Transaction, named: Session | None, answer: Answer) -> bool:
    """A named session goes on only from what it holds, or what was split off from it."""
    if named is None or named.id in (answer.session_id, answer.parent_session_id):
        return True
    return entries.ancestry(tx, named.head_id).holds(tx, answer.entry_id)


def _likeliest(
    tx: Transaction, twins: list[Answer], step: AssistantMessage, instructions: str | None
) -> Answer | None:
    """Of conversations that went the same way: one with the same calls, still at its end, with the same prompt."""
    if len(twins) > 1:
        hashed = Blob.of(instructions.encode()).hash if instructions else None
        twins = sorted(twins, key=lambda each: (not each.is_last, each.instructions_hash != hashed))
    return _with_calls(tx, twins, step.calls) if step.calls else next(iter(twins), None)


def _with_calls(tx: Transaction, twins: list[Answer], sent: Sequence[ToolCall]) -> Answer | None:
    """A client may have changed the calls' ids or what they say, but not both. Some providers repeat their ids."""
    if not twins:
        return None
    content, same_content, same_id = content_of_calls(sent), [], []
    for answer in twins:
        calls = open_steps.open_calls(tx, answer.entry_id)
        has_id = any(sent[0].call_id in (call.call_id, call.provider_id) for call in calls)
        if content_of_calls(calls) == content:
            if has_id:
                return answer
            same_content.append(answer)
        elif has_id:
            same_id.append(answer)
    return next(iter(same_content or same_id), None)


def _overlap(tx: Transaction, sent: Sequence[Message], session: Session) -> Match | None:
    """The answer near the session's head that has the most of `sent` before it."""
    tail = entries.path(tx, session.head_id, limit=len(sent) + MAX_TAKEN_BACK)
    stored = [
        (each.id, each.body) for each in Removals(tail).surviving(tail) if isinstance(each.body, Message)
    ]
    theirs = [content_of(message) for message in sent]
    ours = [content_of(message) for _, message in stored]
    ends = range(max(len(ours) - MAX_TAKEN_BACK, 0) + 1, len(ours) + 1)
    length, end = max(((_shared_length(ours, end, theirs), end) for end in ends), default=(0, 0))
    if length < min(2, len(sent)):
        return None
    overlap = tuple(message for _, message in stored[end - length : end])
    blobs.fill(tx, (blob for message in overlap for blob in shown_blobs(message)))
    tip_id = session.head_id if end == len(stored) else stored[end - 1][0]
    return Match(None, len(sent), tip_id, session.id, overlap)


def _shared_length(ours: list[bytes], end: int, theirs: list[bytes]) -> int:
    """How many messages before `end` are also the last of `theirs`."""
    most = min(end, len(theirs))
    return next((back for back in range(most) if ours[end - 1 - back] != theirs[-1 - back]), most)


def _is_next_input(tx: Transaction, history: History, session: Session) -> bool:
    """Input with no answer before it may also be a first turn again, or a side task such as finding a title."""
    last_run = runs.latest(tx, session.id)
    if not (session.head_id and last_run and history.messages) or open_steps.open_calls(tx, session.head_id):
        return False
    instructions = runs.get_settings(tx, last_run.id).instructions or b""
    if instructions.decode() != (history.instructions or ""):
        return False
    return content_of(history.messages[0]) not in map(content_of, _first_input(tx, session.head_id))


def _first_input(tx: Transaction, tip_id: int) -> list[Message]:
    """The messages that open the path to `tip_id`."""
    root_id = min(entries.ancestry(tx, tip_id).reach)
    first_runs = runs.by_id(tx, [checkpoints.run_at(tx, root_id)]).values()
    found = entries.get_all(tx, (each for run in first_runs for each in checkpoints.opening_of(tx, run)))
    return [each.body for each in found if isinstance(each.body, Message)]


def _through_last_answer(messages: Sequence[Message]) -> int:
    return next((n + 1 for n in reversed(range(len(messages))) if messages[n].kind == "assistant"), 0)
