"""Puts a bridge together, and runs it. It keeps no state that a restart could lose: the server holds that."""

import asyncio

from respool.bridges.chat.inbox import Inbox
from respool.bridges.chat.outbox import Outbox
from respool.bridges.chat.platform import Platform
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.routing import Router
from respool.bridges.chat.senders import Senders
from respool.bridges.chat.server import Connection, Server
from respool.config.bridges import BridgeSettings
from respool.tasks import BackgroundTasks


async def run_bridge(name: str, settings: BridgeSettings, platform: Platform, connection: Connection) -> None:
    """Run until cancelled. It raises `TokenRefused`, or an `ApiError` if the server refuses the bridge's key.

    The caller closes `platform`.
    """
    tasks, server = BackgroundTasks(), Server(connection)
    poster = Poster(platform, tasks)
    outbox = Outbox(name, server, poster, tasks)
    router, senders = Router(name, settings), Senders(name, settings.allow, server, poster)
    inbox = Inbox(name, router, senders, server, poster, outbox, tasks)
    parts: list[asyncio.Task[None]] = []
    try:
        await server.call(router.apply_guards)
        parts += map(asyncio.create_task, (platform.listen(inbox), outbox.run(), outbox.raise_refusal()))
        ended, _ = await asyncio.wait(parts, return_when=asyncio.FIRST_COMPLETED)
        ended.pop().result()
    finally:
        for part in parts:
            part.cancel()
        await asyncio.gather(*parts, return_exceptions=True)
        await tasks.close()
        await server.close()
