from contextlib import AsyncExitStack

import pytest

from respool.models.transport import Transport


@pytest.fixture(scope="module")
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@pytest.fixture
async def new_transport():
    async with AsyncExitStack() as stack:

        def new(stall_seconds=10):
            transport = Transport(stall_seconds)
            stack.push_async_callback(transport.close)
            return transport

        yield new
