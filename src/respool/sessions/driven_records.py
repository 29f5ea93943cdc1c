"""What an external agent reports, as we store it: its charges with our prices, and its compactions."""

import asyncio
from dataclasses import replace
from functools import lru_cache

from respool.agents.protocol import Summary
from respool.config import Settings
from respool.context.handover import transcript_within
from respool.context.view import Context
from respool.history.entries import Compaction, UserMessage
from respool.history.usage import Charge
from respool.models import catalog

_STAND_IN_TOKENS = 4000
_STAND_IN = "(The agent does not show its summary. An abridged transcript stands in for it.)\n\n"

_listing = lru_cache(maxsize=256)(catalog.look_up_name)


async def priced(settings: Settings, charge: Charge) -> Charge:
    """A price in the config wins over the one that the agent recorded."""
    if charge.usage is None:
        return charge
    if (configured := settings.models.get(charge.model)) and configured.price:
        return replace(
            charge, cost_usd=catalog.fixed_price(configured.price)(charge.usage), recorded_cost_usd=None
        )
    if charge.recorded_cost_usd is not None:
        return replace(charge, cost_usd=charge.recorded_cost_usd)
    listing = await asyncio.to_thread(_listing, charge.model)
    return replace(charge, cost_usd=listing.price(charge.usage))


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
