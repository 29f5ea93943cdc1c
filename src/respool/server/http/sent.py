"""Reads the history in a request's body, from where it is no longer known."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import orjson
from fastapi import Request
from pydantic import BaseModel

from respool.errors import InvalidRequest
from respool.history.entries import Message
from respool.history.immutable import replace
from respool.safe_json import JsonObject, as_object
from respool.server.http.file_ids import Protocol, inline_files
from respool.server.http.histories import MAX_MESSAGES, Untranslated
from respool.server.http.json_io import LARGE_BODY_BYTES, body_size
from respool.server.http.known import KNOWN, MAX_BODY_BYTES, Known, KnownHistories, memory_for
from respool.server.http.validation import validate
from respool.sessions.responses.request import ResponseRequest
from respool.tasks import in_thread_if

# A shorter history is cheap to read again.
_FEWEST_ITEMS = 12
# Clients still change their newest items, as when they move a mark for the provider's cache.
_UNSETTLED_ITEMS = 4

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
        self.checked = 0  # the messages that an earlier request had
        self.untranslated = Untranslated()

    def go_on_from(self, other: Self) -> None:
        self.messages += other.messages
        self.checked = len(other.messages)
        self.untranslated.add_all(other.untranslated)


R = TypeVar("R", bound=Reader)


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
        self._reader: Reader | None = None

        items = as_object(body).get(field)
        self._items: list[Any] = items if isinstance(items, list) else []
        self._settled = len(self._items) - _UNSETTLED_ITEMS
        self._may_keep = may_keep and self._is_worth_keeping()
        self._known = self._find() or Known()

    @property
    def start(self) -> int:
        return len(self._known.items)

    @property
    def is_large(self) -> bool:
        """Whether what is left to read belongs in a thread."""
        return body_size(self._request) - len(self._known.json) > LARGE_BODY_BYTES

    def keep_nothing(self) -> None:
        """For a history that is more than its JSON says."""
        self._may_keep = False

    async def validated(self, model: type[M]) -> M:
        """The body, with its files inlined, and without the items that are known."""
        if await inline_files(self._request, self._items, self._protocol, self._field, self.start):
            self.keep_nothing()  # a file may be deleted before the next turn
        if self.start:
            rest = self._body | {self._field: self._items[self.start :]}
            try:
                return await validate(model, rest, is_large=self.is_large)
            except InvalidRequest:  # it names the wrong index
                self._known = Known()
        return await validate(model, self._body, is_large=self.is_large)

    def read(self, reader: R, items: Sequence[object]) -> R:
        """Take a new `reader` through the whole history. `items` are those of the validated body."""
        if self.start:
            reader.go_on_from(self._known.reader)
        for index, item in enumerate(items, self.start):
            if index == self._settled and self._may_keep:
                self._reader = reader.paused()
            reader.read(item, self._items[index], index)
        return reader

    async def translated(self, translate: Callable[[], ResponseRequest]) -> ResponseRequest:
        """The result of `translate`, which calls `read`. What that has read is kept for the next turn."""
        request = await in_thread_if(self.is_large, translate)
        if self._reader and self._all.erasures == self._erasures:
            self._all.keep(self._request.scope, self._extended(), instead_of=self._known)
        return replace(request, digests=self._known.digests) if self._reader else request

    def _is_worth_keeping(self) -> bool:
        fits = (
            _FEWEST_ITEMS <= len(self._items) <= MAX_MESSAGES and body_size(self._request) <= MAX_BODY_BYTES
        )
        return fits and self._body.get("store") is not False

    def _find(self) -> Known | None:
        scope = self._request.scope
        known: Known | None = scope.pop(KNOWN, {}).get(self._field)
        if not self._may_keep:
            return None
        if known and len(known.items) <= self._settled:
            return known
        return self._all.find(scope, orjson.dumps(self._items[: self._settled]))

    def _extended(self) -> Known:
        known, added = self._known, self._items[self.start : self._settled]
        json = orjson.dumps(added)[:-1]
        if known.items:
            json = b"," + json[1:] if added else b""
        later_size = memory_for(orjson.dumps(self._items[self._settled :]))
        size = known.size + memory_for(json)
        return Known(known.items + added, known.json + json, self._reader, known.digests, size, later_size)
