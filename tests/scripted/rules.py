"""How a request is refused, and the rules that hold on every wire.

A rule is a function of the request and the provider that raises `Refused`.
"""

import re
from collections import Counter

import orjson

from .request import objects
from .script import Failure

BLANK = re.compile(r"[\s\u200b]*")
TEXT_TYPES = ("text", "input_text", "output_text")


class Refused(Exception):
    def __init__(self, message, status=400, **details):
        super().__init__(message)
        self.failure = Failure(status, message, **details)


def require(condition, message, **details):
    if not condition:
        raise Refused(message, **details)


def require_unique(values, message):
    repeated = [value for value, count in Counter(values).items() if count > 1]
    require(not repeated, f"{message}: {repeated}")


def require_known_fields(value, known, where):
    unknown = sorted(value.keys() - known)
    require(not unknown, f"{where}.{', '.join(unknown)}: Extra inputs are not permitted")


def require_visible(content, where):
    """Refuse content, a string or a list of parts, that is empty or holds a blank text."""
    if isinstance(content, str):
        written = [content]
    else:
        written = [part["text"] for part in objects(content) if part.get("type") in TEXT_TYPES]
    visible = content and not any(BLANK.fullmatch(text) for text in written)
    require(visible, f"{where}: text content blocks must contain non-whitespace text")


def parse(raw):
    """Read a body strictly: orjson, unlike json, refuses lone surrogates and NaN."""
    try:
        body = orjson.loads(raw)
    except orjson.JSONDecodeError as error:
        raise Refused(f"The request body is not valid JSON: {error}") from error
    require(isinstance(body, dict), "The request body is not a JSON object")
    return body


def is_json(text):
    try:
        orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    return True


def has_model_and_messages(request, provider):
    require(request.model, "model: Field required")
    require(request.messages and isinstance(request.messages, list), "at least one message is required")


def has_no_nul(request, provider):
    # Escaped backslashes go first, so that text which merely spells the escape is accepted.
    require(rb"\u0000" not in request.raw.replace(rb"\\", b""), "The request contains a NUL character")


EVERY_WIRE = (has_model_and_messages, has_no_nul)
