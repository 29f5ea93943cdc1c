"""Sends and edits messages within a platform's limits on length and rate."""

import asyncio
import hashlib
import logging
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import TypeVar
from weakref import WeakValueDictionary

from respool.bridges.chat.markup.splitting import split
from respool.bridges.chat.platform import (
    Button,
    Chat,
    Message,
    Platform,
    PlatformError,
    RateLimited,
    Unreachable,
)
from respool.tasks import BackgroundTasks

T = TypeVar("T")

log = logging.getLogger(__name__)

# What a person can be expected to read before they press a button.
MAX_PREVIEW_MESSAGES = 4
# No platform fits as many characters into those, so a longer text need not be split to find that out.
_MAX_PREVIEW_LENGTH = 200_000
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 0.25, 30.0


class Poster:
    """Takes one call at a time in each chat, with the platform's pause between two. Threads share their chat's."""

    def __init__(self, platform: Platform, tasks: BackgroundTasks) -> None:
        self.platform = platform
        self._tasks = tasks
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def pieces(self, markdown: str) -> list[str]:
        """A text as the messages that it takes."""
        return await asyncio.to_thread(split, markdown, self.platform.fits) if markdown else []

    async def preview_pieces(self, markdown: str) -> list[str] | None:
        """The same for something to confirm. None if it is too long to be read in a chat."""
        if len(markdown) > _MAX_PREVIEW_LENGTH:
            return None
        pieces = await self.pieces(markdown)
        return pieces if len(pieces) <= MAX_PREVIEW_MESSAGES else None

    async def rested(self, chat: Chat) -> None:
        """Wait for the chat's pause to end, so that what is written next is the latest."""
        async with self._turn_in(chat):
            pass

    async def send(
        self,
        chat: Chat,
        pieces: Sequence[str],
        name: str,
        *,
        reply_to: str | None = None,
        buttons: Sequence[Button] = (),
    ) -> str:
        """Post messages, and return the id of the last, which has the buttons. A repeat has the same `name`."""

        def send_one(index: int) -> Callable[[], Awaitable[str]]:
            return lambda: self.platform.send(
                chat,
                pieces[index],
                nonce=fingerprint(f"{chat} {name} {index}", 24),
                reply_to=reply_to if index == 0 else None,
                buttons=buttons if index == len(pieces) - 1 else (),
            )

        return [await self._paced(chat, send_one(index)) for index in range(len(pieces))][-1]

    async def edit(self, chat: Chat, message_id: str, markdown: str) -> None:
        """Replace a message's text, and take its buttons away."""
        await self._paced(chat, lambda: self.platform.edit(chat, message_id, markdown))

    def reply(self, to: Message, markdown: str, buttons: Sequence[Button] = ()) -> None:
        """Answer in the background, so that the next message need not wait for the chat's pause."""

        async def send() -> None:
            name = f"{to.id} {markdown}"
            await self.send(to.chat, await self.pieces(markdown), name, reply_to=to.id, buttons=buttons)

        self.in_background(to.chat, send)

    def in_background(self, chat: Chat, post: Callable[[], Awaitable[object]]) -> None:
        async def attempt() -> None:
            try:
                await post()
            except PlatformError as error:
                log.warning("A reply in the chat %s was refused. %s", chat.id, error)

        self._tasks.start(attempt())

    def _turn_in(self, chat: Chat) -> asyncio.Lock:
        return self._turns.setdefault(chat.id, asyncio.Lock())

    async def _paced(self, chat: Chat, call: Callable[[], Awaitable[T]]) -> T:
        turn = self._turn_in(chat)
        await turn.acquire()
        try:
            return await patiently(call)
        finally:
            asyncio.get_running_loop().call_later(self.platform.pause(chat), turn.release)


async def patiently(call: Callable[[], Awaitable[T]], retries: float = math.inf) -> T:
    """Repeat a call for as long as the platform asks for a pause, and `retries` times if it cannot be reached."""
    pause = _FIRST_RETRY_SECONDS
    while True:
        try:
            return await call()
        except RateLimited as limit:
            await asyncio.sleep(limit.seconds)
        except Unreachable as error:
            if retries == 0:
                raise
            retries -= 1
            log.warning("%s Trying again in %g seconds.", error, pause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, _LONGEST_RETRY_SECONDS)


def fingerprint(text: str, length: int) -> str:
    """Stands for a text where there is little room, as in a button."""
    return hashlib.sha256(text.encode()).hexdigest()[:length]
