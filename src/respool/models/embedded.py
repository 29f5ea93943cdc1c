"""Keeps the embedded models running: starts each on first use, and again if it dies."""

import asyncio
from collections.abc import Callable

from respool.errors import SetupError
from respool.models import local
from respool.models.errors import Fault, ModelError


class EmbeddedModels:
    def __init__(self, context_window: int | None, say: Callable[[str], None]) -> None:
        self._context_window = context_window
        self._say = say
        self._weights: dict[str, local.Weights] = {}
        self._engines: dict[str, local.Engine] = {}
        self._starts: dict[str, asyncio.Task[local.Engine]] = {}

    def start(self, name: str) -> local.Engine:
        """Download and load a model, blocking for as long as that takes. Raises `SetupError`."""
        if name not in self._weights:
            self._weights[name] = local.fetch(name, self._say)
        if dead := self._engines.pop(name, None):
            dead.close()
        engine = self._engines[name] = local.Engine.start(self._weights[name], self._context_window)
        return engine

    async def engine(self, name: str) -> local.Engine:
        if (engine := self._engines.get(name)) and engine.is_alive():
            return engine
        if name not in self._starts or self._starts[name].done():
            self._starts[name] = asyncio.create_task(asyncio.to_thread(self.start, name))
        try:
            return await asyncio.shield(self._starts[name])
        except SetupError as error:
            raise ModelError(Fault.UNAVAILABLE, error.message) from None

    def describe(self, name: str) -> str:
        """What `name` turned out to be, for people."""
        weights = self._weights[name]
        return weights.name + (", a demo model" if weights.is_demo else "")

    def is_demo(self, name: str) -> bool:
        return self._weights[name].is_demo

    def close(self) -> None:
        for engine in self._engines.values():
            engine.close()
