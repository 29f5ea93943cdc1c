"""Real English, from the language reference that ships with Python. Repeated filler would flatter compression."""

import json
import re
from collections.abc import Iterator
from functools import cache
from itertools import count
from pydoc_data.topics import topics
from typing import NamedTuple

INPUT_BYTES = 1000
ANSWER_BYTES = 400
ARGUMENT_BYTES = 60
RESULT_BYTES = 4000
TOOL_TURN_BYTES = INPUT_BYTES + ARGUMENT_BYTES + RESULT_BYTES + ANSWER_BYTES
TOOL = "look_up"

_SHORTEST_PARAGRAPH = 80
_LEAST_SHARE_OF_WORDS = 0.9


class ToolTurn(NamedTuple):
    question: str
    arguments: str
    result: str
    answer: str


def tool_turns() -> Iterator[ToolTurn]:
    texts = passages(INPUT_BYTES), passages(RESULT_BYTES), passages(ANSWER_BYTES)
    for question, result, answer in zip(*texts, strict=True):
        yield ToolTurn(question, arguments_for(question), result, answer)


def arguments_for(question: str) -> str:
    words = re.sub(r"\W", " ", question)
    return json.dumps({"q": words[: ARGUMENT_BYTES - len('{"q": ""}')]})


def passages(size: int) -> Iterator[str]:
    """Consecutive stretches of exactly `size` bytes, without end."""
    prose = _prose()
    looped = prose * (size // len(prose) + 2)
    for offset in count(0, size):
        start = offset % len(prose)
        yield looped[start : start + size]


@cache
def _prose() -> str:
    """ASCII, so that a character is a byte. Topics overlap, and each paragraph is taken once."""
    paragraphs = (
        " ".join(paragraph.encode("ascii", "ignore").decode().split())
        for topic in topics.values()
        for paragraph in topic.split("\n\n")
    )
    return "".join(f"{paragraph}\n" for paragraph in dict.fromkeys(paragraphs) if _is_prose(paragraph))


def _is_prose(paragraph: str) -> bool:
    """As against headings, tables and code."""
    in_words = len(re.findall(r"[A-Za-z ]", paragraph))
    return len(paragraph) >= _SHORTEST_PARAGRAPH and in_words >= _LEAST_SHARE_OF_WORDS * len(paragraph)
