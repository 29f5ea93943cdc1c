"""A server with many stored sessions and many open streams: memory, disk, and whether it stays quick."""

import argparse
import asyncio
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp

from . import servers
from .clients import Conversation, call, connect, update_index
from .meters import resident_bytes
from .report import Verdicts, at_most, conclude, print_table
from .servers import BenchmarkError, Server
from .text import INPUT_BYTES, passages

MAX_RESIDENT_MB = 300
WRITERS = 32
REPEATS = 50


async def fill(http: aiohttp.ClientSession, server: Server, sessions: int) -> float:
    """Sessions of one turn each. Returns how many were made a second."""

    async def write(numbers: Iterator[int]) -> None:
        for _ in numbers:
            await Conversation(http, server).say(next(inputs))

    inputs, numbers, began = passages(INPUT_BYTES), iter(range(sessions)), time.perf_counter()
    await asyncio.gather(*(write(numbers) for _ in range(WRITERS)))
    await update_index(http, server)
    return sessions / (time.perf_counter() - began)


async def resident_mb_with_streams(http: aiohttp.ClientSession, server: Server, streams: int) -> float:
    """Each stream is gzipped, as a browser's is, and has carried a whole run."""
    async with AsyncExitStack() as stack:
        for text, _ in zip(passages(INPUT_BYTES), range(streams), strict=False):
            path = f"{server.origin}/api/sessions"
            path += f"/{(await call(http, path, {}))['id']}"
            events = await stack.enter_async_context(http.get(f"{path}/events"))
            await call(http, f"{path}/runs", {"input": text})
            while b"run.finished" not in (line := await events.content.readline()):
                if not line:
                    raise BenchmarkError("An event stream ended early.")
        return resident_bytes(server.pid) / 1e6


async def latencies_ms(http: aiohttp.ClientSession, server: Server) -> dict[str, float]:
    chain, inputs = Conversation(http, server), passages(INPUT_BYTES)
    requests = {
        "a turn": lambda: chain.say(next(inputs)),
        "the list of sessions": lambda: call(http, f"{server.origin}/api/sessions"),
        "a search": lambda: call(http, f"{server.origin}/api/search?q=generator+expression"),
    }
    seconds: dict[str, list[float]] = {name: [] for name in requests}
    for _ in range(REPEATS):
        for name, request in requests.items():
            began = time.perf_counter()
            await request()
            seconds[name].append(time.perf_counter() - began)
    return {f"Median ms for {name}": 1000 * median(each) for name, each in seconds.items()}


async def measure(sessions: int, streams: int, database: str | None) -> Verdicts:
    with (
        TemporaryDirectory() as data,
        servers.instant_model() as model,
        servers.respool(model, Path(data), database=database) as server,
    ):
        async with connect() as http:
            figures = {"Sessions made a second": await fill(http, server, sessions)}
            storage = await call(http, f"{server.origin}/api/storage")
            figures["Stored bytes a session"] = storage["bytes"] / sessions
            figures |= await latencies_ms(http, server)
            resident_mb = await resident_mb_with_streams(http, server, streams)
    figures[f"RSS MB with {streams} open streams"] = resident_mb
    print_table([f"{sessions:,} sessions", ""], *([name, f"{value:,.1f}"] for name, value in figures.items()))
    return at_most("RSS MB", resident_mb, MAX_RESIDENT_MB)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.crowd", description=__doc__)
    parser.add_argument("--sessions", type=int, default=100_000, help="(default: %(default)s)")
    parser.add_argument("--streams", type=int, default=500, help="(default: %(default)s)")
    parser.add_argument(
        "--database", metavar="URL", help="an empty PostgreSQL database, which it leaves filled"
    )
    options = vars(parser.parse_args())
    conclude(lambda: asyncio.run(measure(**options)))


if __name__ == "__main__":
    main()
