"""What an external agent is told of history that its own conversation lacks."""

from collections.abc import Sequence
from dataclasses import dataclass

from respool.context import summary
from respool.context.view import Context
from respool.history.entries import Message

_FRAME = """\
[This conversation has a part that you have not seen. It follows as a transcript, with long tool output \
shortened. Take it as your own history, and do not repeat its work.]

<transcript>
{transcript}
</transcript>

[The conversation goes on here.]"""

_GAP = "[Some messages are left out here.]"


@dataclass(frozen=True, slots=True)
class Handover:
    text: str
    is_abridged: bool


def unseen(context: Context, after_id: int) -> list[Message]:
    """The messages behind an entry. A later summary is among them only if it covers one of those."""
    is_summary_known = after_id and context.compaction and context.compaction.through_id <= after_id
    items = context.items[context.recent_from :] if is_summary_known else context.items
    return [item.message for item in items if (item.entry_id or 0) > after_id]


def handover(context: Context, after_id: int, tokens: int) -> Handover | None:
    """The context behind an entry. None if there is nothing."""
    messages = unseen(context, after_id)
    if not messages:
        return None
    text, is_abridged = transcript_within(messages, tokens)
    return Handover(_FRAME.format(transcript=text), is_abridged)


def transcript_within(messages: Sequence[Message], tokens: int) -> tuple[str, bool]:
    """A transcript in about `tokens`, and whether it was abridged. The first message is never dropped."""
    whole = kept = summary.transcript(messages)
    if sum(block.tokens for block in whole) > tokens:
        first, rest = whole[0], summary.shrunk_to(whole[1:], tokens * 3 // 4)
        gap = f"\n\n{_GAP}" if len(rest) < len(whole) - 1 else ""
        kept = [summary.Block(summary.capped(first.text, tokens // 4) + gap, first.bytes_per_token), *rest]
    return "\n\n".join(block.text for block in kept), kept is not whole
