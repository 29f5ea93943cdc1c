"""The two plain ways to stay inside a window. Each gets the turns that Respool got, and the same room."""

from itertools import chain

from respool.config import CompactionSettings
from tests.scripted.request import texts

from .model import Message, Model
from .session import tokens_of

_THRESHOLD = CompactionSettings().threshold
# Shares of the room: Respool's for recent turns, and its two for a summary and the user's words together.
_RECENT, _SUMMARY = 0.16, 0.24

_ASK = """\
{transcript}

Summarise the conversation above in at most {words} words. Keep every rule that the user gave, \
every file that was changed, and exact names and codes."""


def truncated(turns: list[list[Message]], room: float) -> list[Message]:
    """The newest whole turns that fit."""
    kept: list[Message] = []
    for turn in reversed(turns):
        if tokens_of(turn + kept) > room:
            break
        kept = turn + kept
    return kept


def summarised(turns: list[list[Message]], room: int, model: Model) -> tuple[list[Message], int]:
    """The context after a rolling summary, and how many were written. One that is cut off is used as it is."""
    summary: list[Message] = []
    recent: list[list[Message]] = []
    written, tokens = 0, round(room * _SUMMARY)
    for turn in turns:
        messages = [*summary, *chain(*recent)]
        if tokens_of(messages + turn[:-1]) > room * _THRESHOLD:
            kept = truncated(recent, room * _RECENT - tokens_of(turn[:1]))
            older = messages[: len(messages) - len(kept)]
            transcript = "\n".join(f"{each['role']}: {' '.join(texts(each))}" for each in older)
            ask = _ASK.format(transcript=transcript, words=tokens // 2)
            answer = model.answer([{"role": "user", "content": ask}], tokens)
            summary = [{"role": "user", "content": f"Summary of the conversation so far:\n{answer.text}"}]
            recent, written = [kept], written + 1
        recent.append(turn)
    return [*summary, *chain(*recent)], written
