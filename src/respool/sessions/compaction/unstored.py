"""Compaction for a caller who holds the history. With no entries to point at, messages are numbered instead."""

from dataclasses import replace

from respool.context.budget import Meter
from respool.context.header import header_message
from respool.context.plan import Split
from respool.context.view import Context
from respool.history.entries import Compaction, Entry, Message, UserMessage, text_of
from respool.history.parts import Text
from respool.sessions.compaction.candidate import Covered
from respool.text import abridge

# Marks the message that holds a summary, which the next compaction must not take for the user's words.
SUMMARY_MARK = "summary"


def numbered(meter: Meter) -> Meter:
    """The same context, as if its messages were the entries 1, 2, 3 and so on."""
    entries = (Entry(number, None, None, 0, each) for number, each in _by_number(meter).items())
    return Meter(Context().extended(entries), meter.budget)


def covered_by(meter: Meter, split: Split) -> Covered:
    covered = {number: each for number, each in _by_number(meter).items() if number <= split.keep_from}
    return Covered(covered, {number: each for number, each in covered.items() if not _is_summary(each)})


def spelled_out(compaction: Compaction, meter: Meter) -> tuple[Message, ...]:
    """The messages that stand for a compacted context.

    The user's words stay messages of their own, so that the next compaction can carry them in turn.
    """
    messages, words = _by_number(meter), []
    for carried in compaction.carried:
        if text := text_of(messages[carried.entry_id]):
            words.append(UserMessage((Text(abridge(text, carried.limit or len(text))),)))
    summary = replace(header_message(replace(compaction, carried=()), {}), id=SUMMARY_MARK)
    recent = [each for number, each in messages.items() if number > compaction.through_id]
    return *(messages[each] for each in compaction.instruction_ids), *words, summary, *recent


def _by_number(meter: Meter) -> dict[int, Message]:
    return dict(enumerate(meter.context.messages, start=1))


def _is_summary(message: Message) -> bool:
    return isinstance(message, UserMessage) and message.id == SUMMARY_MARK
