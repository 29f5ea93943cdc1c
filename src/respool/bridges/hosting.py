"""Runs a chat bridge under its lease, so that no second one of its platform runs beside it."""

import asyncio
import logging
import os

from respool.bridges.chat.bridge import run_bridge
from respool.bridges.chat.opening import open_platform
from respool.bridges.chat.platform import TokenRefused
from respool.bridges.chat.server import Connection, Server
from respool.client import ApiError
from respool.config.bridges import BridgeSettings
from respool.errors import InvalidRequest, RespoolError, SetupError


class Displaced(RespoolError):
    """Another bridge of this platform has the lease."""


def configure_logging() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(message)s")


async def host_bridge(name: str, settings: BridgeSettings, connection: Connection, holder: str) -> None:
    """Run until cancelled. It raises `SetupError` for what starting it again would not mend."""
    bot = _bot_of(name, settings)

    async def renew(*, wait: bool) -> None:
        await server.call(
            lambda client: client.renew_bridge_lease(name, holder, bot=bot, wait=wait), is_long=True
        )

    async def keep_lease() -> None:
        while True:
            await renew(wait=True)

    async def work() -> None:
        platform = await asyncio.to_thread(open_platform, name, settings)
        try:
            await run_bridge(name, settings, platform, connection)
        finally:
            await platform.close()

    server = Server(connection)
    try:
        await renew(wait=False)
        async with asyncio.TaskGroup() as group:
            group.create_task(keep_lease())
            group.create_task(work())
    except* (TokenRefused, InvalidRequest) as refusals:
        raise SetupError(str(refusals.exceptions[0])) from None
    except* ApiError as refusals:
        raise _explained(refusals.exceptions[0]) from None


def _explained(error: BaseException) -> BaseException:
    if not isinstance(error, ApiError) or error.status not in (401, 403, 409):
        return error
    if error.code == "bridge_running":
        return Displaced(error.message)
    return SetupError(f"The server refuses the bridge's key. {error.message}")


def _bot_of(name: str, settings: BridgeSettings) -> str | None:
    """Only Telegram numbers messages anew for each bot. Its token begins with the bot's id, which is public."""
    bot, colon, _ = os.environ.get(settings.token_variable(name), "").strip().partition(":")
    return bot if name == "telegram" and colon and bot.isascii() and bot.isdigit() else None
