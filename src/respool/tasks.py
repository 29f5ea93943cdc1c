"""What asyncio lacks."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

T = TypeVar("T")


async def uninterrupted(work: Awaitable[T]) -> T:
    """Let `work` finish even if we are cancelled meanwhile. The cancellation is raised afterwards.

    `asyncio.shield` would return at once, and leave the caller unsure whether the work was done.
    """
    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        await asyncio.gather(task, return_exceptions=True)
        raise
