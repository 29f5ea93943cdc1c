"""Takes the bridge's deliveries from the server, and has each shown: in order within a chat's session."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from respool.bridges.chat.answer import Answer
from respool.bridges.chat.lanes import Lanes
from respool.bridges.chat.platform import Chat, PlatformError, TokenRefused
from respool.bridges.chat.poster import Poster
from respool.bridges.chat.server import Server
from respool.client import ApiError, AsyncClient
from respool.tasks import BackgroundTasks

log = logging.getLogger(__name__)


class Outbox:
    """The answers and notices that chats still wait for. The server keeps each until it has been shown."""

    def __init__(self, name: str, server: Server, poster: Poster, tasks: BackgroundTasks) -> None:
        self._name, self._server, self._poster = name, server, poster
        self._lanes = Lanes(tasks)
        self._open: dict[int, Answer] = {}
        self._last_id = 0
        self._has_listed = False
        self._refusal: asyncio.Future[TokenRefused] = asyncio.get_running_loop().create_future()

    async def run(self) -> None:
        while True:
            await self._server.call(partial(self._fetch, wait=self._has_listed))

    async def raise_refusal(self) -> None:
        """Fail once the platform refuses the bot's token, which may happen while it still sends messages."""
        raise await self._refusal

    async def resume_interrupted(self, client: AsyncClient, chat: Chat) -> None:
        """Call it before giving a chat's session input, after which an interrupted run could not go on."""
        await self._fetch(client, wait=False)
        for answer in self._answers_in(chat):
            if not answer.has_run:
                continue
            try:
                run = await answer.current_run(client)
            except ApiError as error:
                if error.status != 404:  # it has just been delivered, or is not ours to see
                    raise
            else:
                if run.status == "queued":  # so are all that follow
                    return

    async def shows(self, client: AsyncClient, chat: Chat, run_id: str) -> bool:
        """Whether this run's answer goes to this chat, or to one of its threads."""
        await self._fetch(client, wait=False)
        return any(each.post.chat.id == chat.id and each.is_of(run_id) for each in self._open.values())

    def ask_afresh(self, chat: Chat) -> None:
        for answer in self._answers_in(chat):
            answer.ask_afresh()

    @contextmanager
    def answering(self, chat: Chat, call_id: str, outcome: str) -> Iterator[None]:
        """Have an approval's message say how it was answered. Its event may come before the block has ended."""
        asking = [answer for answer in self._answers_in(chat) if answer.has_run]
        for answer in asking:
            answer.outcomes[call_id] = outcome
        try:
            yield
        except ApiError:
            for answer in asking:
                answer.outcomes.pop(call_id, None)
            raise

    def _answers_in(self, chat: Chat) -> list[Answer]:
        return [answer for answer in self._open.values() if answer.post.chat == chat]

    async def _fetch(self, client: AsyncClient, *, wait: bool) -> None:
        page = await client.list_deliveries(self._name, after=self._last_id, wait=wait)
        async for delivery in client.every(page):
            if delivery.id > self._last_id:
                self._last_id = delivery.id
                answer = Answer(self._server, self._poster, delivery, is_inherited=not self._has_listed)
                self._open[delivery.id] = answer
                # A run that waits for a person must not hold up a schedule's result from another session.
                lane = answer.post.chat, delivery.session_id
                self._lanes.add(lane, partial(self._deliver, delivery.id))
        self._has_listed = True

    async def _deliver(self, delivery_id: int) -> None:
        answer = self._open[delivery_id]
        try:
            try:
                await answer.deliver()
            except TokenRefused as refusal:
                if not self._refusal.done():
                    self._refusal.set_result(refusal)
                await asyncio.Future()  # the delivery stays, and so do those behind it
            except PlatformError as error:
                log.warning(
                    "The chat %s refused an answer, which is given up. %s", answer.post.chat.id, error
                )
            await self._server.call(lambda client: client.end_delivery(delivery_id))
        except ApiError as error:
            if error.code != "delivery_not_found":  # its session was deleted
                raise
        finally:
            del self._open[delivery_id]
