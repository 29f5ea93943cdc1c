"""Cuts what is new in an agent's conversation into turns. It does no I/O."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from respool.history.entries import AssistantMessage, Compaction, ToolResult, UserMessage
from respool.transcripts.conversation import Conversation
from respool.transcripts.records import EntryRecord, TurnRecord

Records = list[TurnRecord]

# An agent may stamp a prompt before it runs its hooks.
_EARLY_MS = 5000


def entries_of(records: Sequence[TurnRecord]) -> list[EntryRecord]:
    return list(chain.from_iterable(record.entries for record in records))


def behind(conversation: Conversation, number: int) -> Records:
    """The records of the entries that follow one. Their checkpoints are left out: ours also know the files."""
    found = []
    for record in conversation.turns:
        entries = tuple(entry for entry in record.entries if entry.id > number)
        if entries:
            found.append(replace(record, parent=entries[0].id - 1 or None, entries=entries, checkpoints=()))
    return found


def without_last_step(records: Records) -> Records:
    """While an agent works, its last step may still grow, and an entry never changes."""
    if not records:
        return records
    *earlier, last = records
    entries = list(last.entries)
    while entries and isinstance(entries[-1].body, ToolResult):
        entries.pop()
    if not (entries and isinstance(entries[-1].body, AssistantMessage)):
        return records
    return [*earlier, replace(last, entries=tuple(entries[:-1]))] if entries[:-1] else earlier


def split_at(records: Records, prompted_at: int, previous_at: int = 0) -> tuple[Records, Records]:
    """The records before a turn, and those from it on. Its hook ran at `prompted_at`, and the last one's earlier."""
    earliest = max(prompted_at - _EARLY_MS, (prompted_at + previous_at) // 2)

    def begins_it(record: TurnRecord) -> bool:
        first = record.entries[0]
        was_answered = any(_is_a_step(each) and each.at < prompted_at for each in record.entries)
        return first.at >= prompted_at or (_is_a_prompt(first) and first.at >= earliest and not was_answered)

    index = next((index for index, record in enumerate(records) if begins_it(record)), len(records))
    # What the agent noted before the prompt, such as its instructions, goes with it.
    while 0 < index < len(records) and not matters(records[index - 1 : index]):
        index -= 1
    return records[:index], records[index:]


def turns_of(records: Records, marked: set[int]) -> list[Records]:
    """A turn begins with a prompt, and ends at one of the `marked` entries, where the agent can be resumed."""
    turns: list[Records] = []
    for record in records:
        is_start = _is_a_prompt(record.entries[0]) and record.parent in marked
        if not turns or (is_start and matters(turns[-1])):
            turns.append([])
        turns[-1].append(record)
    return turns


def matters(records: Records) -> bool:
    """False for mere notes, such as the echo of `/exit`."""
    return is_a_turn(records) or _has_compaction(records)


def is_a_turn(records: Records) -> bool:
    """Codex writes a compaction's summary as a step, which makes no turn of it."""
    has_step = any(map(_is_a_step, entries_of(records)))
    return may_have_acted(records) or (has_step and not _has_compaction(records))


def may_have_acted(records: Records) -> bool:
    """False for the end of a turn that reached the transcript late."""
    return any(_is_a_prompt(each) or isinstance(each.body, ToolResult) for each in entries_of(records))


def has_step_since(conversation: Conversation, moment: int) -> bool:
    return any(_is_a_step(each) and each.at >= moment for each in entries_of(conversation.turns))


def _has_compaction(records: Records) -> bool:
    return any(isinstance(each.body, Compaction) for each in entries_of(records))


def _is_a_prompt(entry: EntryRecord) -> bool:
    return isinstance(entry.body, UserMessage) and entry.body.role == "user"


def _is_a_step(entry: EntryRecord) -> bool:
    return isinstance(entry.body, AssistantMessage)
