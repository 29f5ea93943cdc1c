"""What the drivers share whose agent speaks JSON lines on its pipes."""

from abc import abstractmethod

from respool.agents.channel import Channel
from respool.agents.driver import Driver
from respool.agents.program import Program
from respool.safe_json import JsonObject


class PipedDriver(Driver):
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

    async def start(self, *arguments: str) -> None:
        self._channel = Channel(
            await Program.start(self.product.title, self.launch, *arguments), self.is_reply
        )

    async def close(self) -> None:
        if self._channel:
            await self._channel.close()
