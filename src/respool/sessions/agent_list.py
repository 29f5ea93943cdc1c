"""The external agents that this server can run."""

import asyncio

from respool.agents.registry import DRIVERS, Installation, installation
from respool.sessions.runtime import Runtime


async def installed_agents(runtime: Runtime) -> list[Installation]:
    return await asyncio.gather(
        *(asyncio.to_thread(installation, runtime.settings, each) for each in DRIVERS)
    )
