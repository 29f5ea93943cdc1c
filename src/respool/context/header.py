"""The one user message that stands for everything a compaction covers."""

from collections.abc import Mapping

from respool.history.entries import Carried, Compaction, Message, UserMessage, text_of
from respool.history.parts import Text
from respool.text import abridge

_OPENING = "[Earlier turns were compacted. This note stands for them, and the conversation goes on after it.]"
_PINNED = "Pinned, word for word:"
_OWN_WORDS = "What the user said, word for word, oldest first. Rules given here still hold:"
_FILES = "Files changed so far:"
_SUMMARY = "Summary, written by a model. The user's own words outrank it:"
_CUT = "The later of those turns were cut without a summary, because the summariser failed."


def header_message(compaction: Compaction, carried: Mapping[int, Message]) -> UserMessage:
    shown = [each for each in compaction.carried if each.limit != 0]
    sections = {
        _PINNED: [_quote(each, carried[each.entry_id]) for each in shown if each.is_pinned],
        _OWN_WORDS: [_quote(each, carried[each.entry_id]) for each in shown if not each.is_pinned],
        _FILES: list(compaction.changed_files),
        _SUMMARY: [compaction.summary] if compaction.summary else [],
    }
    blocks = [_OPENING, *("\n".join([title, *lines]) for title, lines in sections.items() if lines)]
    if compaction.method == "cut":
        blocks.append(_CUT if compaction.summary else _CUT.replace("The later of those", "Those"))
    return UserMessage((Text("\n\n".join(blocks)),))


def speaker(message: Message) -> str:
    return message.role if isinstance(message, UserMessage) else message.kind


def _quote(carried: Carried, message: Message) -> str:
    text = text_of(message) if carried.limit is None else abridge(text_of(message), carried.limit)
    return f"<{speaker(message)}>{text}</{speaker(message)}>"
