"""`history_search` and `history_read`: the way back to what a compaction or a mask took out of the context.

They see only the path to their session's head: no other session, and no branch that was rewound.
"""

import re
import time
from dataclasses import dataclass, replace
from functools import partial

from respool.context.masks import is_oversized
from respool.errors import InvalidRequest
from respool.history.entries import AssistantMessage, Body, Entry, ToolResult, images
from respool.history.ids import entry_ref, parse_entry_ref
from respool.history.parts import Image, ToolCall
from respool.history.query import Query
from respool.history.searchable import full_text, searchable_text
from respool.safe_json import JsonObject
from respool.store.db.database import Database
from respool.store.db.transaction import Transaction
from respool.store.search import index
from respool.store.search.candidates import PAGE_SECONDS, candidates
from respool.store.search.indexing import run_search
from respool.store.tables import blobs, entries, sessions, tombstones
from respool.tools.base import Effect, Output, Tool, ToolError, object_schema

PAGE_HITS = 10
PAGE_CHARACTERS = 6000

_LEAD_CHARACTERS = 200


def history_tools(db: Database, session_id: int) -> list[Tool]:
    return [HistorySearch(db, session_id), HistoryRead(db, session_id)]


@dataclass(frozen=True)
class HistorySearch:
    db: Database
    session_id: int

    name = "history_search"
    description = "Search this conversation, also the parts that you no longer see. Give a few exact words."
    parameters = object_schema(
        {"query": {"type": "string"}}, {"before": {"type": "string", "description": "For older matches."}}
    )
    effect: Effect = "read"

    async def run(self, arguments: JsonObject, output: Output) -> None:
        before = parse_entry_ref(arguments.get("before", ""))
        page = partial(self._page, text=arguments["query"], before=before)
        try:
            output.write(await run_search(self.db, page))
        except InvalidRequest as error:
            raise ToolError(error.message) from None

    def _page(self, tx: Transaction, text: str, before: int | None) -> str:
        query, deadline = Query(text), time.monotonic() + PAGE_SECONDS
        path = entries.ancestry(tx, sessions.get(tx, self.session_id).head_id)
        removals = tombstones.on(tx, path)
        hits: dict[int, str] = {}
        for entry in filter(None, map(removals.left_of, candidates(tx, query, path, before))):
            if hit := _hit(tx, query, entry):
                if len(hits) == PAGE_HITS:
                    return "\n".join([*hits.values(), _how_to_go_on(min(hits))])
                hits[entry.id] = hit
            if time.monotonic() > deadline:
                return "\n".join([*hits.values(), _how_to_go_on(entry.id)])
        return "\n".join(hits.values()) or "Nothing has all of these words. Try fewer, or others."


def _hit(tx: Transaction, query: Query, entry: Entry) -> str | None:
    snippet = query.snippet(searchable_text(_without_lookups(entry.body)))
    if not snippet or _answers_a_lookup(tx, entry):
        return None
    at = query.locate(full_text(entry.body)) or 0
    place = f", offset {at - _LEAD_CHARACTERS}" if at > PAGE_CHARACTERS // 2 else ""
    return f"{entry_ref(entry.id)} ({entry.body.kind}{place}): {snippet}"


def _how_to_go_on(entry_id: int) -> str:
    return f"[Use `before` {entry_ref(entry_id)} for older matches.]"


@dataclass(frozen=True)
class HistoryRead:
    db: Database
    session_id: int

    name = "history_read"
    description = "Read an earlier message, output or image, by its id (such as e12) or its handle."
    parameters = object_schema(
        {"id": {"type": "string"}},
        {"offset": {"type": "integer", "minimum": 0, "description": "Characters to skip."}},
    )
    effect: Effect = "read"

    async def run(self, arguments: JsonObject, output: Output) -> None:
        ref = arguments["id"].strip(" .`'\"").lower()
        offset = int(arguments.get("offset", 0))
        text, shown = await self.db.read_slowly(partial(self._read, ref=ref, offset=offset))
        output.write(text)
        for image in shown:
            if is_oversized(image):
                output.write(f"\n[The image {image.key} is too large for a model.]")
            else:
                output.attach(image)

    def _read(self, tx: Transaction, ref: str, offset: int) -> tuple[str, list[Image]]:
        head_id = sessions.get(tx, self.session_id).head_id
        entry = _by_handle(tx, head_id, ref) or _by_id(tx, head_id, ref)
        entry = entry and tombstones.on(tx, entries.ancestry(tx, head_id)).left_of(entry)
        if entry is None:
            raise ToolError("Nothing in this conversation has that id or handle. Try `history_search`.")
        text = ""
        shown = [image for image in images(entry.body) if image.key == ref][:1]
        if not shown:
            text = _page(full_text(index.load_whole(tx, entry).body), offset)
            shown = [] if offset else images(entry.body)
        blobs.fill(tx, (image.blob for image in shown if image.blob))
        return text if text or shown else "(no text)", shown


def _page(text: str, offset: int) -> str:
    if offset and offset >= len(text):
        raise ToolError(f"`offset` is past the end: the text has only {len(text)} characters.")
    end = offset + PAGE_CHARACTERS
    more = f"\n[Use `offset` {end} for more, of {len(text)} characters.]" if end < len(text) else ""
    return text[offset:end] + more


def _by_id(tx: Transaction, head_id: int | None, ref: str) -> Entry | None:
    entry = entries.find(tx, parse_entry_ref(ref))
    return entry if entry and entries.ancestry(tx, head_id).holds(tx, entry.id) else None


def _by_handle(tx: Transaction, head_id: int | None, ref: str) -> Entry | None:
    """The entry that holds a handle. Blobs cannot tell: an image given by its URL has a handle and no blob."""
    if not re.fullmatch(r"[0-9a-f]{12}", ref):
        return None
    return next((entry for entry in entries.backwards(tx, head_id) if ref in _handles(entry.body)), None)


def _handles(body: Body) -> list[str]:
    whole = [body.whole.handle] if isinstance(body, ToolResult) and body.whole else []
    return whole + [image.key for image in images(body)]


def _is_lookup(part: object) -> bool:
    """Whether it is a call of these tools. A search would otherwise find itself, and the answers to earlier ones."""
    return isinstance(part, ToolCall) and part.name in (HistorySearch.name, HistoryRead.name)


def _without_lookups(body: Body) -> Body:
    if not isinstance(body, AssistantMessage):
        return body
    return replace(body, parts=tuple(part for part in body.parts if not _is_lookup(part)))


def _answers_a_lookup(tx: Transaction, entry: Entry) -> bool:
    if not isinstance(entry.body, ToolResult):
        return False
    earlier = (each.body for each in entries.backwards(tx, entry.parent_id))
    calls = next((body.calls for body in earlier if isinstance(body, AssistantMessage)), ())
    return any(call.call_id == entry.body.call_id and _is_lookup(call) for call in calls)
