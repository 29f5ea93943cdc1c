"""Whether one request can stall the others: `python -m benchmarks.stall`.

Each route gets its largest inputs, while a client in another process takes small turns. Those go to a model
process of their own: the scripted model answers nobody while it parses a large request.
"""

import argparse
import asyncio
import multiprocessing
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import orjson

from . import largest, servers
from .clients import call, connect, timed_post
from .largest import Case
from .meters import cpu_seconds, peak_resident_bytes
from .report import Verdicts, at_most, conclude, print_table
from .servers import BenchmarkError, Server

MAX_TURN_MS = 250
MAX_MEGABYTES = 600
# What a request leaves for later, such as indexing, belongs to it.
_AFTERMATH_SECONDS = 0.3
_SMALL_TURN = orjson.dumps({"model": servers.OTHER_MODEL, "input": "Hello."})
_FINAL_EVENTS = ("response.completed", "response.failed", "response.incomplete", "error")


@dataclass(frozen=True, slots=True)
class Result:
    """`cpu_ms` is the most that the server computed during one turn. Other programs' load hardly changes it."""

    case: Case
    status: int
    is_valid: bool
    turn_ms: float
    cpu_ms: float
    megabytes: float

    def row(self) -> list[str]:
        figures = (f"{each:,.0f}" for each in (self.turn_ms, self.cpu_ms, self.megabytes))
        return [f"`{self.case.route}`", self.case.shape, str(self.status), *figures]


def take_turns(server: Server, pipe: Connection) -> None:
    """The other client. Whenever it is asked, it reports its slowest turn since the last time."""

    async def run() -> None:
        async with connect() as http:
            while True:
                seconds = cpu = 0.0
                while not (seconds and pipe.poll()):
                    before = cpu_seconds(server.pid)
                    reply = await timed_post(http, f"{server.url}/responses", _SMALL_TURN)
                    seconds, cpu = max(seconds, reply.seconds), max(cpu, cpu_seconds(server.pid) - before)
                    await asyncio.sleep(0.005)
                pipe.recv()
                pipe.send((seconds * 1000, cpu * 1000))

    asyncio.run(run())


@contextmanager
def other_client(server: Server) -> Iterator[Connection]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=take_turns, args=(server, theirs))
    process.start()
    theirs.close()
    try:
        yield ours
    finally:
        process.kill()
        process.join()


def slowest_turn(client: Connection) -> tuple[float, float]:
    try:
        client.send(None)
        figures: tuple[float, float] = client.recv()
    except (EOFError, ConnectionError):
        raise BenchmarkError("A small turn failed.") from None
    return figures


async def things_on(server: Server) -> dict[str, str]:
    """Something real for each name in a route's path."""
    async with connect() as http:
        api = f"{server.origin}/api"
        session = (await call(http, f"{api}/sessions", {}))["id"]
        run = await call(http, f"{api}/sessions/{session}/runs", {"input": "Hello.", "wait": True})
        return {
            "session_id": session,
            "run_id": run["id"],
            "checkpoint_id": (await call(http, f"{api}/sessions/{session}/checkpoints", {}))["id"],
            "conversation_id": (await call(http, f"{server.url}/conversations", {}))["id"],
            "schedule_id": (await call(http, f"{api}/schedules", {"input": "Hello.", "cron": "@yearly"}))[
                "id"
            ],
            "name": (await call(http, f"{api}/imports/uploads", {}))["id"],
        }


async def send(server: Server, case: Case, things: dict[str, str], body: bytes) -> tuple[int, bytes]:
    """The status, and the start of the reply."""
    method, pattern = case.route.split()
    url = server.origin + re.sub(r"{(\w+)[^}]*}", lambda name: things.get(name[1], "unknown"), pattern)
    async with connect() as http:
        if case.route == largest.WEBSOCKET:
            return await _send_message(http, url, body)
        headers = {} if body else largest.HEADERS
        if pattern == "/v1/files" and body:
            headers = {"Content-Type": f"multipart/form-data; boundary={largest.BOUNDARY}"}
        url += "" if body else f"?{largest.QUERY}"
        data = aiohttp.BytesPayload(memoryview(body), content_type="application/json")
        async with http.request(method, url, data=data, headers=headers) as response:
            is_endless = response.content_type == "text/event-stream"
            return response.status, b"" if is_endless else (await response.read())[:300]


async def _send_message(http: aiohttp.ClientSession, url: str, body: bytes) -> tuple[int, bytes]:
    async with http.ws_connect(url, max_msg_size=0) as socket:
        await socket.send_frame(body, aiohttp.WSMsgType.TEXT)
        async for message in socket:
            event = orjson.loads(message.data)
            if event["type"] in _FINAL_EVENTS:
                return event.get("status", 200), message.data[:300].encode()
    raise BenchmarkError(f"The WebSocket closed with {socket.close_code}.")


def measure_on_one_server(model: Server, other_model: Server, cases: list[Case]) -> Iterator[Result]:
    with (
        TemporaryDirectory() as data,
        servers.respool_with_two_models(model, other_model, Path(data)) as server,
        other_client(server) as client,
    ):
        things = asyncio.run(things_on(server))
        for case in cases:
            body = case.body().replace(b"{checkpoint_id}", things["checkpoint_id"].encode(), 1)
            slowest_turn(client)
            status, reply = asyncio.run(send(server, case, things, body))
            is_valid = status == 200 and b'"failed"' not in reply if case.is_taken else status < 500
            if not is_valid:
                print(f"{case.route} answered {status} to {case.shape}: {reply!r}")
            time.sleep(_AFTERMATH_SECONDS if case.is_taken else 0)
            yield Result(
                case, status, is_valid, *slowest_turn(client), peak_resident_bytes(server.pid) / 10**6
            )


def measure(only: str) -> Verdicts:
    """An input that is stored gets a server of its own, so that the memory is its alone."""
    cases = [case for case in largest.cases() if re.search(only, f"{case.route} {case.shape}")]
    results = []
    with servers.instant_model() as model, servers.instant_model() as other_model:
        for _, group in groupby(cases, lambda case: case.is_taken and case):
            for result in measure_on_one_server(model, other_model, list(group)):
                print(*result.row(), sep="  ", flush=True)
                results.append(result)
    print()
    by_route: dict[str, Result] = {}
    for result in sorted(results, key=lambda each: -each.turn_ms):
        by_route.setdefault(result.case.route, result)
    header = [
        "Route",
        "Its slowest shape",
        "Status",
        "Slowest turn ms",
        "Server's CPU in a turn ms",
        "Peak MB",
    ]
    print_table(header, *(result.row() for result in by_route.values()))
    slowest, most = max(each.turn_ms for each in results), max(each.megabytes for each in results)
    wrong = at_most("inputs that got a wrong answer", sum(not each.is_valid for each in results), 0)
    return (
        wrong
        | at_most("slowest turn, ms", slowest, MAX_TURN_MS)
        | at_most("peak memory, MB", most, MAX_MEGABYTES)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only", default="", help="a pattern for the route and the shape, such as 'chat.* items'"
    )
    arguments = parser.parse_args()
    conclude(lambda: measure(arguments.only))


if __name__ == "__main__":
    main()
