"""Reads JSON from outside into values that can always be stored and written out again."""

import codecs
import json
import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any, NoReturn

import orjson

from respool.text import clean, slices

JsonObject = dict[str, Any]

MAX_DEPTH = 100
_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_LONG_BYTES = 2**18
_NUL = b"\\u0000"
_NUMBER = re.compile(r"[0-9]{1,20}(\.[0-9]{1,30})?([eE]-[0-9]{1,2})?")


class BadJson(ValueError):
    """Bytes that cannot be read as JSON. The message completes the sentence "This is not valid JSON: …"."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or message  # without the place


def loads(raw: bytes) -> Any:
    """Parse `raw`, with every string in it cleaned."""
    return _load(raw, clean)


def count_values(raw: bytes) -> Iterator[tuple[int, int]]:
    """For each slice of `raw`, without parsing it: its values and keys, and its objects and arrays.

    An empty object or array counts as two values.
    """
    for between_quotes, is_in_string in split_at_quotes(raw):
        syntax = b"".join(between_quotes[is_in_string::2])
        opened = syntax.count(b"[") + syntax.count(b"{")
        yield opened + syntax.count(b",") + syntax.count(b":"), opened


def non_ascii_bytes(raw: bytes) -> int:
    """The size of the strings in `raw` that hold more than ASCII, or a `\\u` escape."""
    total = size = 0
    is_plain = True
    for between_quotes, is_in_string in split_at_quotes(raw):
        for index in range(not is_in_string, len(between_quotes), 2):
            piece = between_quotes[index]
            if index:  # the first piece goes on with the last slice's string
                total += 0 if is_plain else size
                size, is_plain = 0, True
            size += len(piece)
            is_plain = is_plain and piece.isascii() and b"\\u" not in piece
    return total + (0 if is_plain else size)


def split_at_quotes(raw: bytes) -> Iterator[tuple[list[bytes], bool]]:
    """Each slice, cut where strings begin and end, and whether it starts inside one."""
    is_in_string = False
    escape = b""
    for given in slices(raw):
        piece = escape + given
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"..").replace(b'\\"', b"..")
        escape = b"\\" if piece.endswith(b"\\") else b""
        between_quotes = piece.removesuffix(escape).split(b'"')
        yield between_quotes, is_in_string
        is_in_string ^= len(between_quotes) % 2 == 0


def loads_fragment(raw: bytes) -> Any:
    """Parse one frame of a stream. Strings stay as they are: the next frame may complete a character."""
    return _load(raw, str)


def cleaned(value: Any) -> Any:
    """`value` with every string in it cleaned."""
    return _rebuild(value, clean)


def parse_object(text: str) -> JsonObject | None:
    """The object that `text` spells, or None if it spells anything else."""
    try:
        value = loads(text.encode())
    except BadJson:
        return None
    return value if isinstance(value, dict) else None


def _load(raw: bytes, treat: Callable[[str], str]) -> Any:
    try:
        value = orjson.loads(raw)
        needs_care = _has_nul(raw)
    except orjson.JSONDecodeError:
        value = _load_leniently(raw)
        needs_care = True
    if len(raw) > _LONG_BYTES or raw.count(b"[") + raw.count(b"{") > MAX_DEPTH:
        _check_depth(value)
    return _rebuild(value, treat) if needs_care else value


def _has_nul(raw: bytes) -> bool:
    if len(raw) <= _LONG_BYTES:
        return _NUL in raw
    starts = range(0, len(raw), _LONG_BYTES)
    return any(raw.find(_NUL, start, start + _LONG_BYTES + len(_NUL)) >= 0 for start in starts)


def _load_leniently(raw: bytes) -> Any:
    """Parse with the standard library, which takes the lone surrogates that orjson refuses."""
    try:
        text = raw.removeprefix(codecs.BOM_UTF8).decode()
        return json.loads(text, parse_constant=_refuse_number, parse_float=_finite, parse_int=_integer)
    except RecursionError:
        raise BadJson(_TOO_DEEP) from None
    except UnicodeDecodeError as error:
        raise BadJson(f"byte {error.start} is not UTF-8", "it is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadJson(f"{error.msg} (line {error.lineno}, column {error.colno})", error.msg) from None


def _refuse_number(spelling: str) -> NoReturn:
    raise BadJson(f"{spelling[:20]} is not a finite number")


def _finite(spelling: str) -> float:
    number = float(spelling)
    return number if math.isfinite(number) else _refuse_number(spelling)


def _integer(spelling: str) -> int | float:
    """Past 64 bits a number becomes a float, as it does in orjson."""
    if len(spelling) <= 20 and -(2**63) <= int(spelling) < 2**64:
        return int(spelling)
    return _finite(spelling)


def _check_depth(value: Any) -> None:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
        if not level:
            return
    raise BadJson(_TOO_DEEP)


def _rebuild(value: Any, treat: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return treat(value)
    if isinstance(value, list):
        return [_rebuild(item, treat) for item in value]
    if isinstance(value, dict):
        return {clean(key): _rebuild(item, treat) for key, item in value.items()}
    return value


def as_object(value: Any) -> JsonObject:
    return value if isinstance(value, dict) else {}


def as_objects(value: Any) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else ""


def as_number(value: Any) -> float:
    """A number, also one that is written as a string. 0 for anything else."""
    if isinstance(value, str):
        return float(value) if _NUMBER.fullmatch(value) else 0
    return value if type(value) in (int, float) else 0


def as_count(value: Any) -> int:
    number = as_number(value)
    return int(number) if 0 <= number < 10**12 else 0


def as_cost(value: Any) -> Decimal | None:
    """A price, or None for 0, which agents write where they know none."""
    return Decimal(str(value)) if as_number(value) > 0 else None
