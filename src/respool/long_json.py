"""Reads and writes JSON of many megabytes in short steps.

No other thread runs during a call of orjson, which takes a tenth of a second or more for the largest body.
"""

import base64
import io
import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson

from respool import safe_json
from respool.text import SLICE, slices, to_base64

# Below this size one call ends within a few milliseconds, and is several times as fast.
LONG_BYTES = 2**22
_LONG_STRING_BYTES = 256
# An escape that lacks its end, and the first half of a surrogate pair.
_UNFINISHED = re.compile(rb"(\\u[dD][89abAB]..)?(\\(u.{0,3})?)?\Z")
_MAX_UNFINISHED_BYTES = 11


class Base64:
    """Bytes that are written as a string in base64, which then need never be held whole."""

    __slots__ = ("data", "prefix")

    def __init__(self, data: bytes, prefix: str = "") -> None:
        self.data = data
        self.prefix = prefix


def loads(raw: bytes) -> Any:
    """As `safe_json.loads`, but an error in a long document does not name its place."""
    if len(raw) <= LONG_BYTES:
        return safe_json.loads(raw)
    try:
        return _load(raw, safe_json.loads)
    except safe_json.BadJson as error:
        raise safe_json.BadJson(error.reason) from None


def loads_own(raw: bytes) -> Any:
    """Parse what we wrote ourselves. Nothing is cleaned."""
    return _load(raw, orjson.loads)


def dumps(value: Any) -> bytes:
    """The bytes that orjson would write."""
    return gathered(pieces(value))


def dumps_at_once(value: Any) -> bytes:
    """As `dumps`, and faster, for a value that is known to be short."""
    return orjson.dumps(value, default=_as_text)


def _as_text(value: object) -> str:
    if not isinstance(value, Base64):
        raise TypeError(f"{type(value).__name__} is not JSON")
    return to_base64(value.data, value.prefix)


def gathered(parts: Iterable[bytes]) -> bytes:
    """`parts` as one. A join would hold them all at once, beside its result."""
    whole = io.BytesIO()
    whole.writelines(parts)
    return whole.getvalue()


def pieces(value: Any, *, sorts_keys: bool = False) -> Iterator[bytes]:
    """The JSON of `value`, bit by bit. A `memoryview` in it is JSON already."""
    if isinstance(value, dict):
        yield b"{"
        for index, key in enumerate(sorted(value) if sorts_keys else value):
            yield b"%s%s:" % (b"," if index else b"", orjson.dumps(key))
            yield from pieces(value[key], sorts_keys=sorts_keys)
        yield b"}"
    elif isinstance(value, list | tuple):
        yield b"["
        for index, item in enumerate(value):
            if index:
                yield b","
            yield from pieces(item, sorts_keys=sorts_keys)
        yield b"]"
    elif isinstance(value, memoryview):
        yield from (bytes(value[start : start + SLICE]) for start in range(0, len(value), SLICE))
    elif isinstance(value, Base64):
        yield orjson.dumps(value.prefix)[:-1]
        yield from map(base64.b64encode, slices(value.data))
        yield b'"'
    elif isinstance(value, str) and len(value) > SLICE:
        yield b'"'
        yield from (orjson.dumps(piece)[1:-1] for piece in slices(value))
        yield b'"'
    else:
        yield orjson.dumps(value)


def _load(raw: bytes, parse: Callable[[bytes], Any]) -> Any:
    """Parse each long string apart, and then the rest, where a name that nobody can guess stands for it."""
    mark = secrets.token_hex(8)
    strings: dict[str, str] = {}
    rest, position = io.BytesIO(), 0
    for start, end in _long_strings(raw):
        name = f"{mark}{len(strings)}"
        strings[name] = "".join([parse(b'"%s"' % piece) for piece in _string_slices(raw, start, end)])
        rest.write(raw[position:start])
        rest.write(name.encode())
        position = end
    if not strings:
        return parse(raw)
    rest.write(raw[position:])
    return _restored(parse(rest.getvalue()), strings)


def _long_strings(raw: bytes) -> Iterator[tuple[int, int]]:
    """Where each starts and ends, without its quotes."""
    start = position = 0
    for between_quotes, is_in_string in safe_json.split_at_quotes(raw):
        for piece in between_quotes[:-1]:
            position += len(piece)
            if is_in_string and position - start >= _LONG_STRING_BYTES:
                yield start, position
            start = position = position + 1
            is_in_string = not is_in_string
        position += len(between_quotes[-1])


def _string_slices(raw: bytes, start: int, end: int) -> Iterator[bytes]:
    """A string's JSON, cut only between characters."""
    while end - start > SLICE:
        cut = start + SLICE
        while raw[cut] & 0xC0 == 0x80 and cut > start + SLICE - 3:  # inside a character of UTF-8
            cut -= 1
        tail = raw[start:cut].replace(b"\\\\", b"..")[-_MAX_UNFINISHED_BYTES:]
        unfinished = _UNFINISHED.search(tail)
        assert unfinished  # it may be empty
        cut -= len(unfinished[0])
        yield raw[start:cut]
        start = cut
    yield raw[start:end]


def _restored(value: Any, strings: dict[str, str]) -> Any:
    if isinstance(value, str):
        return strings.get(value, value)
    if isinstance(value, list):
        return [_restored(item, strings) for item in value]
    if isinstance(value, dict):
        return {strings.get(key, key): _restored(item, strings) for key, item in value.items()}
    return value
