"""The starts of the histories that were sent last, so that a turn parses, checks and translates only what is new.

One is used only for the very same JSON, from the same caller at the same door. A miss only costs time.
"""

import re
import secrets
from collections import OrderedDict
from dataclasses import dataclass, field
from typing import Any

import orjson
from starlette.types import Scope

from respool.errors import InvalidRequest
from respool.history.digests import DigestMemo
from respool.safe_json import JsonObject
from respool.server.http.dependencies import CALLERS_DB
from respool.server.http.json_io import LARGE_BODY_BYTES, parse_body

MAX_BYTES = 64 * 2**20
# About a million tokens. A history is compared on the event loop.
MAX_BODY_BYTES = 2**22
# In a request's scope: the `Known` that its body was parsed with, by the name of its field.
KNOWN = "respool.known"

# A history is held as JSON and as text, in which a character may take four bytes.
_BYTES_PER_BYTE = 5
_BYTES_PER_CONTAINER = 400
_BYTES_PER_VALUE = 100
# What takes less memory than this is also within a body's limits on values.
_UNCOUNTED_BYTES = 24_000_000
# Histories are indexed by this much of their start.
_KEY_BYTES = 128
_HISTORY = re.compile(rb'"(messages|input)":(?=\[)')
# Stands for the known items while the rest of a body is parsed. No client can spell it.
_PLACEHOLDER = secrets.token_hex(16)

_Key = tuple[int | None, str, bytes]


@dataclass(slots=True, eq=False)
class Known:
    """The first `items` of a history, their `json` without the closing bracket, and a `reader` that has read them.

    `size` is the memory that those take, and `later_size` that of the items after them, which `digests` holds.
    """

    items: list[JsonObject] = field(default_factory=list)
    json: bytes = b""
    reader: Any = None
    digests: DigestMemo = field(default_factory=DigestMemo)
    size: int = 0
    later_size: int = 0


class KnownHistories:
    """The histories that were sent last. `erasures` counts how often all were dropped."""

    def __init__(self) -> None:
        self.erasures = 0
        self._by_age: OrderedDict[Known, _Key] = OrderedDict()
        self._by_key: dict[_Key, list[Known]] = {}
        self._bytes = 0

    def find(self, scope: Scope, json: bytes, start: int = 0) -> Known | None:
        """The newest of the request's own that `json` has at `start`."""
        alike = self._by_key.get(_key(scope, json, start), ())
        return next((known for known in reversed(alike) if json.startswith(known.json, start)), None)

    def parse(self, scope: Scope, raw: bytes) -> JsonObject | None:
        """The body, if it spells a known history as we do, which then need not be parsed. The official SDKs do."""
        opening = _HISTORY.search(raw) if len(raw) <= MAX_BODY_BYTES else None
        known = opening and self.find(scope, raw, opening.end())
        if not (opening and known) or len(raw) - len(known.json) > LARGE_BODY_BYTES:
            return None
        before, after = raw[: opening.end()], raw[opening.end() + len(known.json) :]
        rest = b"%s[%s%s" % (before, orjson.dumps(_PLACEHOLDER), after)
        if known.size + memory_for(rest) > _UNCOUNTED_BYTES:
            return None
        try:
            body = parse_body(rest)
        except InvalidRequest:  # it names the wrong column
            return None
        name = opening[1].decode()
        items = body.get(name)
        if not isinstance(items, list) or items[:1] != [_PLACEHOLDER]:  # it was some other field
            return None
        items[:1] = known.items
        scope[KNOWN] = {name: known}
        return body

    def keep(self, scope: Scope, known: Known, *, instead_of: Known) -> None:
        self._forget(instead_of)
        self._by_age[known] = key = _key(scope, known.json)
        self._by_key.setdefault(key, []).append(known)
        self._bytes += known.size + known.later_size
        while self._bytes > MAX_BYTES:
            self._forget(next(iter(self._by_age)))

    def clear(self) -> None:
        """Nothing here says which entries a history became, so all go when any is erased."""
        self.erasures += 1
        self._by_age.clear()
        self._by_key.clear()
        self._bytes = 0

    def _forget(self, known: Known) -> None:
        if key := self._by_age.pop(known, None):
            self._bytes -= known.size + known.later_size
            self._by_key[key].remove(known)
            if not self._by_key[key]:
                del self._by_key[key]


def memory_for(json: bytes) -> int:
    """An estimate, for the JSON with all that is made of it."""
    containers, values = json.count(b"{") + json.count(b"["), json.count(b",")
    return len(json) * _BYTES_PER_BYTE + containers * _BYTES_PER_CONTAINER + values * _BYTES_PER_VALUE


def _key(scope: Scope, json: bytes, start: int = 0) -> _Key:
    return scope[CALLERS_DB].caller.owner_id, scope["path"], json[start : start + _KEY_BYTES]
