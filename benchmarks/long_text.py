"""What the most costly text costs the server, and how long others wait meanwhile. Each case has a new server."""

import argparse
import asyncio
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import orjson
import psutil
from aiohttp import web

from respool.workspace.patches import MAX_FILE_BYTES

from . import servers
from .clients import call, connect, update_index
from .importing import write_transcripts
from .meters import cpu_seconds, resident_bytes
from .report import Verdicts, at_most, conclude, print_table, ratio
from .servers import MODEL, BenchmarkError, Server

MAX_WAIT_MS = 250
MAX_MEMORY_MB = 600
MAX_METER_GROWTH = 12
PATIENCE_SECONDS = 40
ANSWER_BYTES = 127 * 2**20

# The start of an input that the model answers with a flood, and each frame of that flood.
_FLOODS: dict[str, Callable[[int], object]] = {
    "text": lambda _: {"content": "word " * 2000},
    "reasoning": lambda _: {"reasoning_content": "word " * 2000},
    "arguments": lambda _: {"tool_calls": [{"index": 0, "function": {"name": "f", "arguments": "x" * 9000}}]},
    "letters": lambda _: {"content": "x"},
    "parts": lambda number: {"content" if number % 2 else "reasoning_content": "x"},
    "calls": lambda number: {
        "tool_calls": [{"index": number, "id": f"c{number}", "function": {"name": "f"}}]
    },
}


@dataclass(frozen=True, slots=True)
class Client:
    http: aiohttp.ClientSession
    server: Server

    async def send(self, path: str, body: object = None) -> str:
        """Returns the status and the size of the reply."""
        method = "GET" if body is None else "POST"
        async with self.http.request(method, self.server.origin + path, json=body) as reply:
            size = sum([len(chunk) async for chunk in reply.content.iter_any()])
        return f"{reply.status}, {size / 1e6:.2f} MB"

    async def store(self, text: str) -> None:
        await call(
            self.http, f"{self.server.url}/conversations", {"items": [{"role": "user", "content": text}]}
        )


Case = Callable[[Client], Awaitable[str]]


async def render(text: str, client: Client) -> str:
    return await client.send("/web/markdown", {"texts": [text]})


async def search(text: str, query: str, client: Client) -> str:
    await client.store(text)
    return await client.send(f"/api/search?q={query}")


async def flood(kind: str, client: Client) -> str:
    """Through a session, whose entries are then listed."""
    session = await call(client.http, f"{client.server.origin}/api/sessions", {})
    await client.send(f"/api/sessions/{session['id']}/runs", {"input": f"flood:{kind}", "wait": True})
    return await client.send(f"/api/sessions/{session['id']}/entries")


async def relay(kind: str, client: Client) -> str:
    body = {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": f"flood:{kind}"}]}
    return await client.send("/v1/chat/completions", body)


async def diff(line: Callable[[int], str], client: Client) -> str:
    """Of two versions of the largest file that gets a patch."""
    api, file = f"{client.server.origin}/api", Path(psutil.Process(client.server.pid).cwd(), "work/file")
    file.parent.mkdir()
    session = await call(client.http, f"{api}/sessions", {"workspace": str(file.parent)})
    checkpoints = []
    for first in (0, 1):
        block = "".join(map(line, range(first, 100_000, first + 1)))
        text = (block * (MAX_FILE_BYTES // len(block) + 1))[:MAX_FILE_BYTES]
        await asyncio.to_thread(file.write_text, text)
        checkpoints.append((await call(client.http, f"{api}/sessions/{session['id']}/checkpoints", {}))["id"])
    return await client.send(f"/api/checkpoints/{checkpoints[0]}/diff?to={checkpoints[1]}")


def cases() -> Iterator[tuple[str, Case]]:
    yield "Nothing, for comparison", lambda _: asyncio.sleep(3, "")
    yield "A `c` fence of 10,000 blank lines", partial(render, "```c\na" + "\n" * 10_000 + "```")
    yield "200,000 characters of `![`", partial(render, "![" * 100_000)
    yield "A 20 kB link, used 5,000 times", partial(render, f"[a]: http://{'x' * 20_000}\n\n" + "[a] " * 5000)
    zeros = ("0," * 400 + "1\n") * 5000
    yield "Search: `0,` 490 times in 4 MB of CSV", partial(search, zeros, "0," * 490)
    yield "Search: the same in one number", partial(search, "0 x " + "0" * 3_999_000, "0," * 490)
    distinct = " ".join(f"w{number:x}" for number in range(570_000))
    yield "Search in 570,000 different words", partial(search, distinct, "w1")
    yield "Search in 50,000 different words", partial(search, " ".join(distinct.split()[:50_000]), "w1")
    yield "Search in 100,000 combining marks", partial(search, "a" + "\u0301\u0316" * 50_000, "a")
    yield "Diff of 4 MiB: numbered lines", partial(diff, lambda number: f"{number}\n")
    yield "Diff of 4 MiB: one letter a line", partial(diff, lambda number: f"{number % 2}\n")
    for kind in _FLOODS:
        yield f"127 MiB from a model: {kind}", partial(flood, kind)
    for kind in ("text", "letters"):
        yield f"127 MiB passed on: {kind}", partial(relay, kind)


async def _answer(request: web.Request) -> web.StreamResponse:
    def frame(delta: object, finish: str | None = None) -> bytes:
        return b"data: %s\n\n" % orjson.dumps({"choices": [{"delta": delta, "finish_reason": finish}]})

    said = str((await request.json())["messages"][-1]["content"])
    delta = _FLOODS.get(said.removeprefix("flood:"))
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    sent = number = 0
    with suppress(ConnectionError):
        while delta and sent < ANSWER_BYTES:
            frames = b"".join(frame(delta(number + each)) for each in range(50))
            await response.write(frames)
            await asyncio.sleep(0)
            sent, number = sent + len(frames), number + 50
        await response.write(frame({"content": "Done."}, "stop") + b"data: [DONE]\n\n")
    return response


@asynccontextmanager
async def flooding_model() -> AsyncIterator[Server]:
    app = web.Application()
    app.router.add_post("/v1/chat/completions", _answer)
    runner = web.AppRunner(app, shutdown_timeout=1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield Server(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", 0)
    finally:
        await runner.cleanup()


async def beside_small_turns(case: Case, client: Client) -> tuple[str, float, float, float]:
    """The case's outcome and seconds, the slowest small turn in ms, and the server's peak memory in MB."""

    async def small_turn() -> float:
        began = time.perf_counter()
        await call(client.http, f"{client.server.url}/responses", {"model": MODEL, "input": "Hello"})
        return time.perf_counter() - began

    await small_turn()
    began, slowest, memory = time.perf_counter(), 0.0, 0
    work = asyncio.ensure_future(case(client))
    while not work.done() and time.perf_counter() - began < PATIENCE_SECONDS:
        slowest = max(slowest, await small_turn())
        memory = max(memory, resident_bytes(client.server.pid))
        await asyncio.wait([work], timeout=0.02)
    outcome = work.result() if work.done() else "no answer"
    work.cancel()
    return outcome, time.perf_counter() - began, slowest * 1000, memory / 1e6


async def measure_cases(wanted: str) -> Verdicts:
    rows, waits, memories = [], [0.0], [0.0]
    for name, case in cases():
        if wanted not in name:
            continue
        async with flooding_model() as model, connect() as http:
            with (
                TemporaryDirectory() as data,
                servers.respool(model, Path(data), RESPOOL_DRAIN_SECONDS="0") as server,
            ):
                outcome, seconds, wait, memory = await beside_small_turns(case, Client(http, server))
        rows.append([name, outcome, f"{seconds:.1f}", f"{wait:,.0f}", f"{memory:,.0f}"])
        waits.append(wait)
        memories.append(memory)
    print_table(["Case", "Reply", "Seconds", "Slowest other turn, ms", "Peak RSS MB"], *rows)
    slowest = at_most("slowest other turn in ms", max(waits), MAX_WAIT_MS)
    return slowest | at_most("peak memory in MB", max(memories), MAX_MEMORY_MB)


async def meter_seconds(megabytes: float) -> list[float]:
    """The CPU time of an imported session's context meter: at first, and again."""
    with TemporaryDirectory() as source, TemporaryDirectory() as data:
        write_transcripts(Path(source), megabytes * 1e6, 1)
        command = [sys.executable, "-m", "respool", "import", source, f"--data={data}", "--config=/dev/null"]
        importing = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.DEVNULL)
        if await importing.wait():
            raise BenchmarkError("The import failed.")
        async with flooding_model() as model, connect() as http:
            with servers.respool(model, Path(data)) as server:
                await update_index(http, server)
                sessions = f"{server.origin}/api/sessions"
                imported, empty = (await call(http, sessions))["data"][0], await call(http, sessions, {})
                costs = []
                for session in (empty, imported, imported):
                    before = cpu_seconds(server.pid)
                    await call(http, f"{sessions}/{session['id']}/context?messages=false")
                    costs.append(cpu_seconds(server.pid) - before)
                return costs[1:]


async def measure_meter(megabytes: float) -> Verdicts:
    sizes = megabytes / 10, megabytes
    costs = [await meter_seconds(size) for size in sizes]
    rows = (
        [f"{size:g}", *(f"{1000 * each:,.0f}" for each in cost)]
        for size, cost in zip(sizes, costs, strict=True)
    )
    print_table(["Imported MB", "Context meter, CPU ms", "Again"], *rows)
    return at_most("the meter at ten times the size", ratio(costs[1][0], costs[0][0]), MAX_METER_GROWTH)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.long_text", description=__doc__)
    parser.add_argument("--only", default="", help="the cases whose name holds this")
    parser.add_argument("--meter", type=float, metavar="MB", help="measure the context meter instead")
    given = parser.parse_args()
    conclude(lambda: asyncio.run(measure_meter(given.meter) if given.meter else measure_cases(given.only)))


if __name__ == "__main__":
    main()
