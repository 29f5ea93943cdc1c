"""An external agent's compactions, as we store them."""

from dataclasses import replace

from respool.agents.protocol import Summary
from respool.context.handover import transcript_within
from respool.context.view import Context
from respool.history.entries import Compaction, UserMessage

_STAND_IN_TOKENS = 4000
_STAND_IN = "(The agent does not show its summary. An abridged transcript stands in for it.)\n\n"


def compaction_of(context: Context, summary: Summary) -> Compaction:
    """Its token counts are estimates. This blocks for as long as the context is large."""
    recent = range(context.recent_from, len(context.items))
    inputs = [index for index in recent if isinstance(context.messages[index], UserMessage)]
    kept = inputs[-summary.kept_inputs :] if summary.kept_inputs else []
    keep_from = kept[0] if kept else len(context.items)
    covered = [item.entry_id or 0 for item in context.items[context.recent_from : keep_from]]
    through_id = max(covered, default=context.compaction.through_id if context.compaction else 0)
    text = summary.text or _STAND_IN + transcript_within(context.messages[:keep_from], _STAND_IN_TOKENS)[0]
    made = Compaction(
        summary.trigger, "summary", through_id, through_id, text, tokens_before=context.weight.tokens
    )
    return replace(made, tokens_after=context.compacted(0, made, {}).weight.tokens)
