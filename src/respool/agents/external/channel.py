"""Requests, their replies and events, over a program's JSON lines."""

import asyncio
import itertools
from abc import abstractmethod
from collections.abc import Callable, Coroutine, Mapping
from typing import Any

from respool.agents.external.confinement import Confinement
from respool.agents.external.driver import AgentError, Driver
from respool.agents.external.needs import Needs
from respool.agents.external.program import Program
from respool.safe_json import JsonObject


class Channel:
    """Sorts a program's messages into replies, which `is_reply` knows and which have a request's `id`, and events."""

    def __init__(self, program: Program, is_reply: Callable[[JsonObject], bool]) -> None:
        self.program = program
        self._is_reply = is_reply
        self._ids = itertools.count(1)
        self._replies: dict[str, asyncio.Future[JsonObject]] = {}
        self._events: asyncio.Queue[JsonObject | BaseException] = asyncio.Queue()
        self._answering: dict[asyncio.Task[None], object] = {}
        self._reader = asyncio.create_task(self._read())

    @property
    def is_alive(self) -> bool:
        return self.program.is_alive and not self._reader.done()

    async def request(self, message: JsonObject) -> JsonObject:
        request_id = f"r{next(self._ids)}"
        reply: asyncio.Future[JsonObject] = asyncio.get_running_loop().create_future()
        self._replies[request_id] = reply
        try:
            await self.program.send({"id": request_id} | message)
            either: list[asyncio.Future[Any]] = [reply, self._reader]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._replies[request_id]
        if not reply.done():
            raise self._reader.result()
        return reply.result()

    async def event(self) -> JsonObject:
        """The next event. Raises `AgentError` once the program has gone and all that it said has been taken."""
        event = await self._events.get()
        if isinstance(event, BaseException):
            self._events.put_nowait(event)
            raise event
        return event

    def post(self, event: JsonObject) -> None:
        """Put an event of our own behind those that have arrived."""
        self._events.put_nowait(event)

    def answer(self, request_id: object, work: Coroutine[object, object, None]) -> None:
        """Deal with a request of the program's while its events go on. If that fails, `event` raises."""
        task = asyncio.create_task(work)
        self._answering[task] = request_id
        task.add_done_callback(self._answered)

    async def withdraw(self, *request_ids: object) -> None:
        """Give up these requests, or all."""
        tasks = [task for task, each in self._answering.items() if each in request_ids or not request_ids]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _answered(self, task: asyncio.Task[None]) -> None:
        del self._answering[task]
        if not task.cancelled() and (error := task.exception()):
            self._events.put_nowait(error)

    async def close(self) -> None:
        await self.program.end()
        await asyncio.wait([self._reader], timeout=1)

    async def _read(self) -> AgentError:
        try:
            while True:
                message = await self.program.receive()
                if not self._is_reply(message):
                    self._events.put_nowait(message)
                elif (reply := self._replies.get(str(message.get("id")))) and not reply.done():
                    reply.set_result(message)
        except AgentError as error:
            self._events.put_nowait(error)
            return error


class PipedDriver(Driver):
    """A driver whose agent speaks JSON lines on its standard streams."""

    _channel: Channel | None = None

    @staticmethod
    @abstractmethod
    def is_reply(message: JsonObject) -> bool: ...

    @property
    def channel(self) -> Channel:
        assert self._channel
        return self._channel

    @property
    def is_alive(self) -> bool:
        return self._channel is not None and self._channel.is_alive

    @property
    def confinement(self) -> Confinement | None:
        return self._channel.program.confinement if self._channel else None

    async def start(
        self, *arguments: str, needs: Callable[[], Needs], variables: Mapping[str, str] | None = None
    ) -> None:
        title = self.product.title
        program = await Program.start(title, self.launch, *arguments, needs=needs, variables=variables)
        self._channel = Channel(program, self.is_reply)

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()
