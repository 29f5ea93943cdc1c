"""Edits of a JSON text that leave every other byte as it was. `remove` is the exact inverse of `add`.

A place is the keys and indexes that lead to a value. The text must be valid JSON.
"""

import json
import re
from dataclasses import dataclass

Place = tuple[str | int, ...]

_SPACE = re.compile(r"[ \t\r\n]*")
_INDENT = re.compile(r"\n([ \t]+)\S")
_DECODER = json.JSONDecoder()


@dataclass(frozen=True, slots=True)
class _Member:
    """Where a member of an object or an array begins, where its value does, and where both end."""

    key: str | int
    start: int
    value: int
    end: int


def add(text: str, place: Place, key: str | None, value: object) -> str:
    """Append a value to the array at `place`, or with a `key` to the object there."""
    opening = _find(text, place)
    members = _members(text, opening)
    name = "" if key is None else f"{json.dumps(key)}: "
    member = _line(text, len(place) + 1) + name + _dump(text, value, len(place) + 1)
    if members:
        return f"{text[: members[-1].end]},{member}{text[members[-1].end :]}"
    return text[: opening + 1] + member + _line(text, len(place)) + text[opening + 1 :]


def remove(text: str, place: Place) -> str:
    opening = _find(text, place[:-1])
    members = _members(text, opening)
    index = _index(members, place[-1])
    if index:
        return text[: members[index - 1].end] + text[members[index].end :]
    if len(members) > 1:
        return text[: members[0].start] + text[members[1].start :]
    return text[: opening + 1] + text[members[0].end :].removeprefix(_line(text, len(place) - 1))


def replace(text: str, place: Place, value: object) -> str:
    start = _find(text, place)
    return text[:start] + _dump(text, value, len(place)) + text[_DECODER.raw_decode(text, start)[1] :]


def _line(text: str, depth: int) -> str:
    """The start of a line at that depth, in the text's own style. Empty in a text that is written on one line."""
    if "\n" not in text.strip() and json.loads(text):
        return ""
    return ("\r\n" if "\r\n" in text else "\n") + _indent(text) * depth


def _indent(text: str) -> str:
    found = _INDENT.search(text)
    return found[1] if found else "  "


def _dump(text: str, value: object, depth: int) -> str:
    line = _line(text, depth)
    return json.dumps(value, indent=_indent(text) if line else None).replace("\n", line)


def _find(text: str, place: Place) -> int:
    position = _skip(text, 0)
    for key in place:
        members = _members(text, position)
        position = members[_index(members, key)].value
    return position


def _index(members: list[_Member], key: str | int) -> int:
    """Of a repeated key, parsers take the last."""
    return max(index for index, member in enumerate(members) if member.key == key)


def _members(text: str, opening: int) -> list[_Member]:
    members: list[_Member] = []
    position = _skip(text, opening + 1)
    while text[position] not in "]}":
        key, value = len(members), position
        if text[opening] == "{":
            key, after_key = _DECODER.raw_decode(text, position)
            value = _skip(text, _skip(text, after_key) + 1)
        end = _DECODER.raw_decode(text, value)[1]
        members.append(_Member(key, position, value, end))
        position = _skip(text, end)
        if text[position] == ",":
            position = _skip(text, position + 1)
    return members


def _skip(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position
