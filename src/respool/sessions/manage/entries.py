"""Reading a session's history, and pinning entries: those are never masked, and outlast every compaction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

from respool.context.abridging import characters_in
from respool.context.header import header_message
from respool.context.view import carried_ids
from respool.errors import InvalidRequest, NotFound
from respool.history.entries import Compaction, Entry, Message, ToolResult, UserMessage, all_blobs, text_of
from respool.history.parts import Blob
from respool.sessions.core.contexts import load_messages
from respool.sessions.core.lookups import entry_named, session_named
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.tables import blobs, entries, events, pins, runs
from respool.text import is_blank

PAGE_TURNS = 10
MAX_PAGE_ENTRIES = 5000
# A page ends with the entry that takes it over this.
MAX_PAGE_CHARACTERS = 8_000_000


@dataclass(frozen=True, slots=True)
class EntryPage:
    """Some entries, oldest first, with the uids of their runs and the event that they are current to."""

    entries: list[Entry]
    run_uids: dict[int, str]
    has_more: bool = False
    cursor: int = 0


async def entries_page(db: Database, session_uid: str, before: str | None, limit: int | None) -> EntryPage:
    """The entries before `before` or the head: `limit` of them, or else the last ten turns. Fewer if they are long."""

    def read(tx: Transaction) -> EntryPage:
        session = session_named(tx, session_uid)
        tip_id = session.head_id
        if before is not None:
            anchor = entry_named(tx, before, "before")
            if not entries.ancestry(tx, tip_id).holds(tx, anchor.id):
                raise InvalidRequest("This entry is not in the session's history.", param="before")
            tip_id = anchor.parent_id
        newest_first = islice(_within_size(entries.backwards(tx, tip_id)), limit or MAX_PAGE_ENTRIES)
        found = list(newest_first)[::-1] if limit else _last_turns(newest_first)
        return replace(_page(tx, found), cursor=events.latest(tx, session.id))

    return await db.read(read)


async def whole_entry(db: Database, ref: str) -> EntryPage:
    def read(tx: Transaction) -> EntryPage:
        entry = entry_named(tx, ref)
        if isinstance(entry.body, ToolResult) and entry.body.whole:
            blobs.fill(tx, [entry.body.whole])
        return _page(tx, [entry])

    return await db.read(read)


async def compaction_text(db: Database, compaction: Compaction) -> str:
    """The message that a model gets in the place of what a compaction covers."""

    def read(tx: Transaction) -> str:
        return text_of(header_message(compaction, load_messages(tx, carried_ids(compaction))))

    return await db.read(read)


async def entry_blob(db: Database, ref: str, handle: str) -> tuple[Entry, Blob]:
    def read(tx: Transaction) -> tuple[Entry, Blob]:
        entry = entry_named(tx, ref)
        for blob in all_blobs(entry.body):
            if blob.handle == handle:
                blobs.fill(tx, [blob])
                return entry, blob
        raise NotFound("This entry holds nothing with that handle.", param="handle", code="blob_not_found")

    return await db.read(read)


def _within_size(found: Iterator[Entry]) -> Iterator[Entry]:
    size = 0
    for entry in found:
        yield entry
        size += characters_in(entry.body)
        if size > MAX_PAGE_CHARACTERS:
            return


def _last_turns(newest_first: Iterator[Entry]) -> list[Entry]:
    """Oldest first. A turn starts with the first message from the user in its run."""
    found: list[Entry] = []
    turns: set[int] = set()
    start = 0
    for entry in newest_first:
        found.append(entry)
        if isinstance(entry.body, UserMessage):
            turns.add(entry.run_id or -entry.id)
            if len(turns) > PAGE_TURNS:
                return found[:start][::-1]
            start = len(found)
    return found[::-1]


def _page(tx: Transaction, found: list[Entry]) -> EntryPage:
    has_more = bool(found) and found[0].parent_id is not None
    return EntryPage(found, runs.uids(tx, (entry.run_id for entry in found)), has_more)


MAX_PINS = 200


async def pinned_ids(db: Database, session_uid: str) -> list[int]:
    return await db.read(lambda tx: pins.of(tx, session_named(tx, session_uid).id))


async def pin(db: Database, session_uid: str, entry_ref: str) -> list[int]:
    def write(tx: Transaction) -> list[int]:
        session, entry = session_named(tx, session_uid), entry_named(tx, entry_ref)
        if not entries.ancestry(tx, session.head_id).holds(tx, entry.id):
            raise InvalidRequest("This entry is not in the session's history.", param="entry_id")
        if not isinstance(entry.body, Message) or is_blank(text_of(entry.body)):
            raise InvalidRequest("Only a message or a tool result with text can be pinned.", param="entry_id")
        pins.add(tx, session.id, entry.id)
        events.add(tx, session.id, "session.updated")
        pinned = pins.of(tx, session.id)
        if len(pinned) > MAX_PINS:
            raise InvalidRequest(
                f"A session can have at most {MAX_PINS} pins. Remove one first.", param="entry_id"
            )
        return pinned

    return await db.write(write)


async def unpin(db: Database, session_uid: str, entry_ref: str) -> list[int]:
    def write(tx: Transaction) -> list[int]:
        session = session_named(tx, session_uid)
        pins.remove(tx, session.id, entry_named(tx, entry_ref).id)
        events.add(tx, session.id, "session.updated")
        return pins.of(tx, session.id)

    return await db.write(write)
