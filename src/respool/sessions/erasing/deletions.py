"""The deletions of the Responses API. Each hides its subject at once, and erases the text that nothing else needs."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from respool.history.entries import Message, Tombstone
from respool.history.runs import Run
from respool.history.sessions import Session
from respool.sessions.erasing import finding
from respool.sessions.erasing.changes import Changes, write_changes
from respool.sessions.erasing.eraser import Eraser
from respool.sessions.journal import heads
from respool.sessions.journal.heads import HeadMoved
from respool.sessions.responses import conversations, stored
from respool.sessions.retention.delete import delete_session, mark_deleted
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import checkpoints, copied_answers, entries, erasures, events, runs, sessions
from respool.store.tables.erasures import Place
from respool.tasks import uninterrupted

_MESSAGES = ("user", "assistant", "tool_result")
_TRIES = 5


@dataclass(frozen=True, slots=True)
class _Pruning:
    """What deleted responses leave to erase. `heads` are where chains go back to, and `emptied` chains go whole."""

    changes: Changes
    heads: dict[Session, int | None]
    emptied: list[Session]


async def delete_response(db: Database, eraser: Eraser, uid: str) -> None:
    async def delete() -> None:
        await _prune(db, eraser, [await stored.delete_response(db, eraser.stopper.live, uid)])

    await uninterrupted(delete())


async def delete_item(db: Database, eraser: Eraser, uid: str, item_id: str) -> Session:
    async def delete() -> Session:
        session, tombstone = await conversations.delete_item(db, uid, item_id)
        changes = await db.read_slowly(lambda tx: _for_items(tx, session, tombstone))
        await write_changes(db, eraser.contexts, changes)
        first_id = min(each.entry_id for each in tombstone.items)
        copied = await db.read(lambda tx: copied_answers.first_from(tx, session.id, first_id))
        await _delete_copied(db, eraser, copied)
        return session

    return await uninterrupted(delete())


async def delete_conversation(db: Database, eraser: Eraser, uid: str) -> None:
    """With it go the sessions that it was rotated from, and the responses whose answers were copied into it."""

    def read(tx: Transaction) -> tuple[list[Session], list[int]]:
        parts = _with_predecessors(tx, conversations.conversation_named(tx, uid))
        return parts, [run_id for each in parts for run_id in copied_answers.of(tx, each.id)]

    async def delete() -> None:
        parts, copied = await db.read(read)
        await _delete_copied(db, eraser, copied)
        for each in reversed(parts):
            await delete_session(db, eraser.stopper, eraser.workspaces, eraser.sweeper, each.uid)

    await uninterrupted(delete())


async def _delete_copied(db: Database, eraser: Eraser, run_ids: list[int]) -> None:
    def write(tx: Transaction) -> None:
        for run_id in run_ids:
            erasures.delete_response(tx, run_id)

    if run_ids:
        await db.erase(write)
        await _prune(db, eraser, run_ids)
    eraser.sweeper.soon()


async def _prune(db: Database, eraser: Eraser, run_ids: list[int]) -> None:
    """Erase the text of deleted responses that nothing goes on from."""

    def move_heads(tx: Transaction, pruning: _Pruning) -> None:
        for session in pruning.emptied:
            heads.require_unmoved(tx, session)
            erasures.mark_session(tx, session.id)
            mark_deleted(tx, session.id)
        for session, head_id in pruning.heads.items():
            heads.move(tx, session, head_id)
            checkpoints.mark(tx, session.id, "turn", head_id)
            events.add(tx, session.id, "session.updated", erased=True)

    for _ in range(_TRIES):
        pruning = await db.read_slowly(partial(_pruning, run_ids=run_ids))
        with suppress(HeadMoved):
            await db.erase(partial(move_heads, pruning=pruning))
            await write_changes(db, eraser.contexts, pruning.changes)
            break
    else:
        raise HeadMoved("erased")
    eraser.sweeper.soon()


def _pruning(tx: Transaction, run_ids: list[int]) -> _Pruning:
    deleted = runs.by_id(tx, run_ids).values()
    places, holder_ids = erasures.below(tx, _deleted_messages_up_from(tx, deleted))
    found = (sessions.get(tx, each) for each in sorted({*holder_ids, *(run.session_id for run in deleted)}))
    holders = [each for each in found if not each.deleted_at]
    emptied = [each for each in holders if _is_emptied(tx, each)]
    staying = [each for each in holders if each not in emptied]

    needed = _needed(tx, places, staying)
    # For each entry that goes, the nearest above it that stays.
    way_back: dict[int | None, int | None] = {}
    for place in places:
        if place.id not in needed:
            way_back[place.id] = way_back.get(place.parent_id, place.parent_id)
    targets = {place.id: None for place in places if place.id in way_back and place.kind in _MESSAGES}
    changes = finding.for_entries(tx, targets, new_title=None)
    changes.holders = [each for each in changes.holders if each not in emptied]
    changes.cells = [cell for cell in changes.cells if all(cell.session_id != each.id for each in emptied)]
    return _Pruning(
        changes, {each: way_back[each.head_id] for each in staying if each.head_id in way_back}, emptied
    )


def _deleted_messages_up_from(tx: Transaction, deleted: Iterable[Run]) -> list[int]:
    """The messages of some deleted responses, and of those before them that were kept only for their sake."""
    found: list[int] = []
    waiting, seen = list(deleted), set()
    while waiting:
        run = waiting.pop()
        if run.id not in seen:
            seen.add(run.id)
            own = entries.path(tx, run.end_id, after=run.start_id)
            found += [entry.id for entry in own if isinstance(entry.body, Message)][:1]
            before = entries.find(tx, run.start_id)
            while before and not isinstance(before.body, Message):
                before = entries.find(tx, before.parent_id)
            if before and before.run_id and erasures.is_deleted(tx, before.run_id):
                waiting.append(runs.get(tx, before.run_id))
    return found


def _needed(tx: Transaction, places: list[Place], staying: list[Session]) -> set[int | None]:
    """The entries that lead to another turn, a fork's start, or the head of anything but an idle chain."""
    needed: set[int | None] = {checkpoints.first(tx, each.id).entry_id for each in staying}
    for session in staying:
        if session.origin != "response" or session.active_run_id or runs.queued(tx, session.id):
            needed.add(session.head_id)
    is_deleted = cache(partial(erasures.is_deleted, tx))
    for place in reversed(places):
        if place.id in needed or (place.kind in _MESSAGES and not is_deleted(place.run_id)):
            needed |= {place.id, place.parent_id}
    return needed


def _is_emptied(tx: Transaction, session: Session) -> bool:
    """Whether it is a chain whose responses are all deleted, and to which nobody has added items."""
    is_plain_chain = session.origin == "response" and not (session.is_pinned or session.successor_id)
    if not (is_plain_chain and erasures.has_only_deleted_runs(tx, session.id)):
        return False
    own = entries.path(tx, session.head_id, after=checkpoints.first(tx, session.id).entry_id)
    return all(entry.run_id for entry in own if isinstance(entry.body, Message))


def _for_items(tx: Transaction, conversation: Session, tombstone: Tombstone) -> Changes:
    """An item that another session holds stays stored, and only the conversation's title forgets it."""
    parts = _with_predecessors(tx, conversation)
    own_ids = {each.id for each in parts}
    items: defaultdict[int, set[str]] = defaultdict(set)
    for each in tombstone.items:
        items[each.entry_id].add(each.item_id)
    unshared = {each: ids for each, ids in items.items() if own_ids.issuperset(erasures.below(tx, [each])[1])}
    changes = finding.for_entries(tx, unshared, new_title=None)
    changes.cells += finding.titles_made_from(
        tx, entries.get_all(tx, items.keys() - unshared.keys()), parts, None
    )
    return changes


def _with_predecessors(tx: Transaction, conversation: Session) -> list[Session]:
    """A conversation's session, and those that it was rotated from."""
    parts = [conversation]
    for earlier in sessions.ancestors(tx, conversation):
        if earlier.successor_id != parts[-1].id:
            break
        parts.append(earlier)
    return [each for each in parts if not each.deleted_at]
