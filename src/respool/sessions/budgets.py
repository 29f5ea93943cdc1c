"""The budget of a request, from its setup and what we know of its model."""

import orjson

from respool.config import CompactionSettings
from respool.context.budget import Budget
from respool.context.tokens import prose_tokens
from respool.models.request import Setup

# Sizes summaries and tool results when nobody has told us the window. It never triggers a compaction.
ASSUMED_WINDOW = 128_000


def budget_for(setup: Setup, window: int | None, settings: CompactionSettings) -> Budget:
    schemas = [*setup.tools, setup.options.format] if setup.options.format else setup.tools
    return Budget(
        window=window or ASSUMED_WINDOW,
        instructions=prose_tokens(setup.instructions or ""),
        tools=len(orjson.dumps(schemas)) // 4 if schemas else 0,
        max_output_tokens=setup.options.max_output_tokens,
        threshold=settings.threshold,
        target=settings.target,
    )
