"""An entry as text: as it was written, and as a search sees it."""

import json
import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise

from respool.history.entries import AssistantMessage, Body, Compaction, ToolResult, UserMessage, text_of
from respool.text import clean

MAX_SEARCHED_CHARACTERS = 4_000_000

_STARTS_AS_JSON = re.compile(r'[\s\[]*+[{"]')
_JSON_ESCAPE = re.compile(r'(?:\\u[0-9a-fA-F]{4})+|\\["\\/bfnrt]')
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# Normalising sorts each run of combining marks in quadratic time, and no other thread runs meanwhile.
# So text is normalised in pieces. One ends before a space, or in a run of marks that no language has.
_MAX_MARKS = 64
_MARKS = re.compile(rf"[^\w\x00-\x7f]{{1,{_MAX_MARKS}}}")
_STRETCH = re.compile(r".{1,8192}[^ ]*", re.DOTALL)


def full_text(body: Body, render: Callable[[str], str] = str) -> str:
    """All but reasoning and images. `render` is applied to what goes to a tool or comes from one.

    The `whole` of a tool result must be loaded.
    """
    match body:
        case UserMessage():
            return text_of(body)
        case AssistantMessage():
            calls = (f"{call.name} {render(call.arguments)}" for call in body.calls)
            return "\n".join(filter(None, [text_of(body), *calls]))
        case ToolResult():
            return render(clean(body.whole.read().decode(errors="replace")) if body.whole else text_of(body))
        case Compaction():
            return body.summary
        case _:
            return ""


def searchable_text(body: Body) -> str:
    text = _capped(full_text(body, _without_escapes))
    return text if text.isascii() else "".join(_composed(each[0]) for each in _STRETCH.finditer(text))


def _composed(text: str) -> str:
    cuts = (run.end() for run in _MARKS.finditer(text) if len(run[0]) == _MAX_MARKS)
    pieces = (text[start:end] for start, end in pairwise([0, *cuts, len(text)]))
    return "".join(unicodedata.normalize("NFC", piece) for piece in pieces)


def _capped(text: str) -> str:
    half = MAX_SEARCHED_CHARACTERS // 2
    return text if len(text) <= MAX_SEARCHED_CHARACTERS else f"{text[:half]} … {text[-half:]}"


def _without_escapes(text: str) -> str:
    r"""Left in, the `n` of a `\n` or the `31m` of a colour would become a part of the next word."""
    text = _capped(text)
    if _STARTS_AS_JSON.match(text):
        text = clean(_JSON_ESCAPE.sub(lambda escape: json.loads(f'"{escape[0]}"'), text))
    return _TERMINAL_CODE.sub("", text)
