import asyncio
import inspect

import pytest

from respool import AsyncClient, Client
from tests.support.server import TOKEN


class Awaited:
    """An `AsyncClient` whose calls are waited for, so that one test serves both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        def call(*arguments, **options):
            result = getattr(self._client, name)(*arguments, **options)
            return self._each(result) if inspect.isasyncgen(result) else self._runner.run(result)

        return call

    def _each(self, items):
        async def step():
            return await anext(items, None)

        return iter(lambda: self._runner.run(step()), None)


@pytest.fixture(params=["blocking", "async"])
def connect(request):
    made = []
    with asyncio.Runner() as runner:

        def make(url, token=TOKEN, **options):
            is_async = request.param == "async"
            made.append(
                Awaited(AsyncClient(url, token, **options), runner)
                if is_async
                else Client(url, token, **options)
            )
            return made[-1]

        yield make
        for client in made:
            client.close()


@pytest.fixture
def client(connect, server):
    return connect(server.url)
