"""Pinning: a pinned entry's text is never masked, and is carried word for word through every compaction."""

from respool.errors import InvalidRequest
from respool.history.entries import Message, text_of
from respool.sessions.lookup import entry_named, session_named
from respool.sessions.runtime import Runtime
from respool.store import entries, pins
from respool.store.transaction import Transaction
from respool.text import is_blank

MAX_PINS = 200


async def pinned_ids(runtime: Runtime, session_uid: str) -> list[int]:
    return await runtime.db.read(lambda tx: pins.of(tx, session_named(tx, session_uid).id))


async def pin(runtime: Runtime, session_uid: str, entry_ref: str) -> list[int]:
    def write(tx: Transaction) -> list[int]:
        session, entry = session_named(tx, session_uid), entry_named(tx, entry_ref)
        if not entries.ancestry(tx, session.head_id).holds(tx, entry.id):
            raise InvalidRequest("This entry is not in the session's history.", param="entry_id")
        if not isinstance(entry.body, Message) or is_blank(text_of(entry.body)):
            raise InvalidRequest("Only a message or a tool result with text can be pinned.", param="entry_id")
        pins.add(tx, session.id, entry.id)
        if len(pinned := pins.of(tx, session.id)) > MAX_PINS:
            raise InvalidRequest(
                f"A session can have at most {MAX_PINS} pins. Remove one first.", param="entry_id"
            )
        return pinned

    return await runtime.db.write(write)


async def unpin(runtime: Runtime, session_uid: str, entry_ref: str) -> list[int]:
    def write(tx: Transaction) -> list[int]:
        session = session_named(tx, session_uid)
        pins.remove(tx, session.id, entry_named(tx, entry_ref).id)
        return pins.of(tx, session.id)

    return await runtime.db.write(write)
