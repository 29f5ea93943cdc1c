"""Conversations. Each is a session, so all that a session can do works on it."""

from dataclasses import dataclass, replace

import orjson

from respool.errors import InvalidRequest, NotFound
from respool.history import items, pairing
from respool.history.entries import (
    AssistantMessage,
    Entry,
    Message,
    RemovedItem,
    Tombstone,
    ToolResult,
    shown_blobs,
)
from respool.history.items import Item, items_of, with_ids
from respool.history.sessions import BUILTIN, Session, title_from
from respool.sessions.journal import heads
from respool.sessions.responses.copies import note_copies
from respool.sessions.responses.items import ItemPage, ItemPath, Paging
from respool.sessions.responses.server_tools import without_results
from respool.store.ahead import written_ahead
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, idempotency, open_steps, runs, sessions


@dataclass(frozen=True, slots=True)
class Addition:
    """Messages for a conversation. The calls that they approve stay open: only a response can run one."""

    messages: list[Message]
    approved: frozenset[str]


def conversation_named(tx: Transaction, uid: str, param: str = "conversation_id") -> Session:
    """After a rotation, its id leads to the session that it goes on in."""
    session = sessions.find(tx, uid)
    while session and session.successor_id:
        session = sessions.get(tx, session.successor_id)
    if session is None or session.deleted_at or session.agent != BUILTIN or session.workspace:
        raise NotFound("There is no conversation with this id.", param=param, code="conversation_not_found")
    return session


def require_unlocked(tx: Transaction, session: Session) -> None:
    if session.active_run_id or runs.next_to_start(tx, session.id):
        message = "Another request is working on this conversation. Try again once it has ended."
        raise InvalidRequest(message, param="conversation", code="conversation_locked")


async def create_conversation(
    db: Database, addition: Addition, metadata: dict[str, str], key: idempotency.Key | None
) -> Session:
    def write(tx: Transaction) -> Session:
        if made := idempotency.lookup(tx, key):
            return conversation_named(tx, made)
        session = sessions.create(tx, "conversation", metadata=_encoded(metadata))
        _append(tx, session, addition)
        idempotency.claim(tx, key, session.uid)
        return session

    async with written_ahead(db, addition.messages):
        return await db.write(write)


async def get_conversation(db: Database, uid: str) -> Session:
    return await db.read(lambda tx: conversation_named(tx, uid))


async def set_metadata(db: Database, uid: str, metadata: dict[str, str]) -> Session:
    def write(tx: Transaction) -> Session:
        session = replace(conversation_named(tx, uid), metadata=_encoded(metadata))
        sessions.update(tx, session.id, metadata=session.metadata)
        return session

    return await db.write(write)


async def add_items(db: Database, uid: str, addition: Addition, key: idempotency.Key | None) -> list[Item]:
    def write(tx: Transaction) -> tuple[Session, list[Entry], list[Item]]:
        session = conversation_named(tx, uid)
        if made := idempotency.lookup(tx, key):
            added = entries.get_all(tx, orjson.loads(made))
        else:
            require_unlocked(tx, session)
            added = _append(tx, session, addition)
            idempotency.claim(tx, key, orjson.dumps([entry.id for entry in added]).decode(), session.id)
        bodies = [each.body for each in map(with_ids, added) if isinstance(each.body, Message)]
        blobs.fill(tx, (blob for body in bodies for blob in shown_blobs(body)))
        found = list(items_of(bodies, open_steps.open_calls(tx, added[0].parent_id))) if added else []
        return session, [] if made else added, found

    async with written_ahead(db, addition.messages):
        session, new, found = await db.write(write)
    await note_copies(db, session, new)
    return found


async def list_items(db: Database, uid: str, paging: Paging) -> ItemPage:
    return await db.read(lambda tx: ItemPath(tx, conversation_named(tx, uid).head_id).page(paging))


async def get_item(db: Database, uid: str, item_id: str) -> Item:
    def read(tx: Transaction) -> Item:
        path = ItemPath(tx, conversation_named(tx, uid).head_id)
        place = _place_of(path, item_id)
        if item := next((each for each in path.items_in(place, place) if each.id == item_id), None):
            return item
        raise _no_item()

    return await db.read(read)


async def delete_item(db: Database, uid: str, item_id: str) -> tuple[Session, Tombstone]:
    """Hide an item on the conversation's branch. The tombstone says what went with it, and is still to be erased."""

    def write(tx: Transaction) -> tuple[Session, Tombstone]:
        session = conversation_named(tx, uid)
        require_unlocked(tx, session)
        path = ItemPath(tx, session.head_id)
        place = _place_of(path, item_id)
        step = [entry for entry in path.steps_in(place, place) if isinstance(entry.body, Message)]
        tombstone = Tombstone(_going_with(step, item_id, is_last=_ends(path, step)))
        heads.append(tx, session, [tombstone])
        return session, tombstone

    return await db.write(write)


def _ends(path: ItemPath, step: list[Entry]) -> bool:
    """Whether no message follows a step."""
    later = path.steps_in(path.entry_ids.index(step[-1].id), len(path.entry_ids))
    return not any(isinstance(entry.body, Message) and entry.id > step[-1].id for entry in later)


def _going_with(step: list[Entry], item_id: str, *, is_last: bool) -> tuple[RemovedItem, ...]:
    """A call takes its result along. So does a result its call, unless that can simply be open again."""
    halves: dict[str, list[RemovedItem]] = {}
    for entry in step:
        body = entry.body
        calls = body.calls if isinstance(body, AssistantMessage) else ()
        for each in [body] if isinstance(body, ToolResult) else calls:
            halves.setdefault(each.call_id, []).append(RemovedItem(entry.id, each.id or ""))
    for pair in halves.values():
        if item_id in (half.item_id for half in pair):
            return (pair[-1],) if is_last and pair[0].item_id != item_id else tuple(pair)
    return (RemovedItem(step[0].id, item_id),)


def _append(tx: Transaction, session: Session, addition: Addition) -> list[Entry]:
    """Clients add a call and its output in separate requests, so the last calls may stay open."""
    messages = without_results(addition.messages, addition.approved)
    if given := [item_id for message in messages for item_id in items.ids_in(message)]:
        path = ItemPath(tx, session.head_id)
        if known := next(filter(path.holder_of, given), None):
            raise InvalidRequest(f"Duplicate item found with id {known!r}.", param="items")
    pending = open_steps.open_calls(tx, session.head_id)
    paired = pairing.pair(pending, messages, goes_on=True)
    left_open = pairing.open_calls([AssistantMessage(pending), *paired])
    if addition.approved - {call.call_id for call in left_open if call.kind == "approval"}:
        message = "An `mcp_approval_response` names no request that is open, or a message follows it."
        raise InvalidRequest(message, param="items")
    sessions.name_if_untitled(tx, session.id, title_from(messages))
    return heads.append(tx, session, paired)


def _place_of(path: ItemPath, item_id: str) -> int:
    if (entry := path.holder_of(item_id)) is None:
        raise _no_item()
    return path.entry_ids.index(entry.id)


def _no_item() -> NotFound:
    return NotFound("The conversation has no item with this id.", param="item_id", code="item_not_found")


def _encoded(metadata: dict[str, str]) -> str | None:
    return orjson.dumps(metadata).decode() if metadata else None
