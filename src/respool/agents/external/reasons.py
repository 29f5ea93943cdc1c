"""An agent's account of a provider's error, in words. Agents pass on the provider's body as it came."""

import re

import orjson

from respool.text import clean, one_line

_LENGTH = 200
_MESSAGE = re.compile(
    r'"message"\s*:\s*("(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})*")'
)
_PAGE_TITLE = re.compile(r"<title>([^<]*)", re.IGNORECASE)
_BODY_START = re.compile(r'\{\s*"|<!doctype|<html', re.IGNORECASE)


def plain_reason(reported: str) -> str:
    """`reported`, with a body of JSON or HTML replaced by its message or its title."""
    text = clean(reported[: _LENGTH * 20])
    if start := _BODY_START.search(text):
        message, title = _MESSAGE.search(text), _PAGE_TITLE.search(text)
        said = orjson.loads(message[1]) if message else title[1] if title else ""
        text = text[: start.start()] + said
    return one_line(clean(text), _LENGTH).rstrip(": ") or "it gave no reason"
