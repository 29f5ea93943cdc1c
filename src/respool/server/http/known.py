"""Remembers how the start of a resent history was read, so that each turn checks and translates only its end.

What is remembered is used only for the very same JSON from the same caller, so a miss only costs time.
"""

from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel

from respool.errors import InvalidRequest
from respool.history.digests import DigestMemo
from respool.history.entries import Message
from respool.history.immutable import immutable
from respool.safe_json import JsonObject, as_object
from respool.server.http.dependencies import db_of
from respool.server.http.file_ids import Protocol, inline_files
from respool.server.http.histories import MAX_MESSAGES, Untranslated
from respool.server.http.json_io import LARGE_BODY_BYTES, body_size
from respool.server.http.validation import validate
from respool.sessions.responses.request import ResponseRequest
from respool.tasks import in_thread_if

MAX_BYTES = 64 * 2**20
# About a million tokens. It is compared on the event loop.
_MAX_BODY_BYTES = 2**22
# A history is found by this many of its first items. A shorter one is cheap to read again.
_OPENING_ITEMS = 8
# Clients still change their newest items, as when they move a mark for the provider's cache.
_UNSETTLED_ITEMS = 4
# A history is held as JSON and as text, in which a character may take four bytes.
_BYTES_PER_BYTE = 5
_BYTES_PER_CONTAINER = 400
_BYTES_PER_VALUE = 100

_Key = tuple[int | None, str, bytes]
M = TypeVar("M", bound=BaseModel)


class Reader(ABC):
    """A door's translation of a history, item by item."""

    @abstractmethod
    def read(self, item: Any, raw: JsonObject, index: int) -> None: ...

    @abstractmethod
    def go_on_from(self, other: Self) -> None:
        """Take over what `other` has read, and leave it as it is."""

    def paused(self) -> Self:
        """A copy to go on from later."""
        twin = type(self)()
        twin.go_on_from(self)
        return twin


class MessageReader(Reader):
    """A reader for a protocol in which each item is translated by itself."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.untranslated = Untranslated()

    def go_on_from(self, other: Self) -> None:
        self.messages += other.messages
        self.untranslated.add_all(other.untranslated)


R = TypeVar("R", bound=Reader)


@immutable
class _Known:
    """The first `count` items of a history, as JSON without the closing bracket, and a reader that has read them.

    `settled_size` is the memory that those take. `size` adds that of the later items, which `digests` holds.
    """

    count: int
    json: bytes
    reader: Any
    digests: DigestMemo
    settled_size: int
    size: int


class KnownHistories:
    """The histories that were sent last."""

    def __init__(self) -> None:
        self.erasures = 0
        self._recent: OrderedDict[_Key, _Known] = OrderedDict()
        self._bytes = 0

    def find(self, key: _Key, json: bytes) -> _Known | None:
        known = self._recent.get(key)
        return known if known and json.startswith(known.json) else None

    def keep(self, key: _Key, known: _Known) -> None:
        self._forget(key)
        self._recent[key] = known
        self._bytes += known.size
        while self._bytes > MAX_BYTES:
            self._forget(next(iter(self._recent)))

    def clear(self) -> None:
        """Nothing here says which entries a history became, so all go when any is erased."""
        self.erasures += 1
        self._recent.clear()
        self._bytes = 0

    def _forget(self, key: _Key) -> None:
        if known := self._recent.pop(key, None):
            self._bytes -= known.size


class SentHistory:
    """The history in one request's body, of which the items from `start` on are still to be read."""

    def __init__(
        self, request: Request, body: Any, field: str, protocol: Protocol, *, may_keep: bool = True
    ) -> None:
        self._request = request
        self._body = body
        self._field = field
        self._protocol = protocol
        self._all: KnownHistories = request.app.state.known_histories
        self._erasures = self._all.erasures
        self._key: _Key | None = None
        self._json = b""
        self._known: _Known | None = None
        self._reader: Reader | None = None

        items = as_object(body).get(field)
        self._items: list[Any] = items if isinstance(items, list) else []
        self._settled = len(self._items) - _UNSETTLED_ITEMS
        if may_keep and self._may_be_kept:
            self._key = db_of(request).caller.owner_id, protocol, orjson.dumps(self._items[:_OPENING_ITEMS])
            self._json = orjson.dumps(self._items[: self._settled])
            self._known = self._all.find(self._key, self._json)

    @property
    def start(self) -> int:
        return self._known.count if self._known else 0

    def keep_nothing(self) -> None:
        """For a history that is more than its JSON says."""
        self._key = None

    async def validated(self, model: type[M]) -> M:
        """The body, with its files inlined, and without the items that are known."""
        if await inline_files(self._request, self._items, self._protocol, self._field, self.start):
            self.keep_nothing()  # a file may be deleted before the next turn
        if self._known:
            rest = self._body | {self._field: self._items[self.start :]}
            try:
                return await validate(model, rest, is_large=self.is_large)
            except InvalidRequest:  # it names the wrong index
                self._known = None
        return await validate(model, self._body, is_large=self.is_large)

    def read(self, reader: R, items: Sequence[object]) -> R:
        """Take a new `reader` through the whole history. `items` are those of the validated body."""
        if self._known:
            reader.go_on_from(self._known.reader)
        for index, item in enumerate(items, self.start):
            if index == self._settled and self._key:
                self._reader = reader.paused()
            reader.read(item, self._items[index], index)
        return reader

    async def translated(self, translate: Callable[[], ResponseRequest]) -> ResponseRequest:
        """The result of `translate`, which calls `read`. What that has read is kept for the next turn."""
        request = await in_thread_if(self.is_large, translate)
        if not (self._key and self._reader) or self._all.erasures != self._erasures:
            return request
        before = self._known or _Known(0, b"", None, DigestMemo(), 0, 0)
        settled_size = before.settled_size + _memory_for(self._json[len(before.json) :])
        size = settled_size + _memory_for(orjson.dumps(self._items[self._settled :]))
        known = _Known(self._settled, self._json[:-1], self._reader, before.digests, settled_size, size)
        self._all.keep(self._key, known)
        return replace(request, digests=known.digests)

    @property
    def _may_be_kept(self) -> bool:
        is_usual = self._settled >= _OPENING_ITEMS and len(self._items) <= MAX_MESSAGES
        fits = body_size(self._request) <= _MAX_BODY_BYTES
        return is_usual and fits and self._body.get("store") is not False

    @property
    def is_large(self) -> bool:
        """Whether what is left to read belongs in a thread."""
        known_bytes = len(self._known.json) if self._known else 0
        return body_size(self._request) - known_bytes > LARGE_BODY_BYTES


def _memory_for(json: bytes) -> int:
    containers, values = json.count(b"{") + json.count(b"["), json.count(b",")
    return len(json) * _BYTES_PER_BYTE + containers * _BYTES_PER_CONTAINER + values * _BYTES_PER_VALUE
