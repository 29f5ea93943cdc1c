"""What servers cost for chains of responses. They take turns, so a change in the machine's load falls on all."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks import load
from benchmarks.clients import Conversation, connect, timed_post, update_index, warm_up
from benchmarks.costs import Costs
from benchmarks.meters import cpu_seconds, folder_bytes, resident_bytes
from benchmarks.servers import Server
from benchmarks.text import INPUT_BYTES, passages

from .starting import RESPOOL, Starter


@dataclass(frozen=True, slots=True)
class Chain:
    costs: Costs
    disk_per_content: float
    resident_mb: float


@dataclass(frozen=True, slots=True)
class Idle:
    start_seconds: float
    start_cpu_seconds: float
    resident_mb: float


@contextmanager
def fresh(start: Starter) -> Iterator[Server]:
    with TemporaryDirectory() as data, start(Path(data)) as server:
        yield server


def idle(starters: dict[str, Starter], starts: int) -> dict[str, Idle]:
    """The first start is dropped: it makes the data folder, and may compile bytecode."""
    seen: dict[str, list[tuple[float, ...]]] = {name: [] for name in starters}
    with TemporaryDirectory() as data:
        for _ in range(starts + 1):
            for name, start in starters.items():
                Path(data, name).mkdir(exist_ok=True)
                with start(Path(data, name)) as server:
                    spent = cpu_seconds(server.pid)
                    time.sleep(1)
                    seen[name].append((server.start_seconds, spent, resident_bytes(server.pid) / 1e6))
    return {name: Idle(*map(median, zip(*each[1:], strict=True))) for name, each in seen.items()}


async def first_turn_seconds(starters: dict[str, Starter], starts: int) -> dict[str, float]:
    """From a server's launch to the end of a turn that is sent as soon as it is ready. The first start is dropped."""
    seen: dict[str, list[float]] = {name: [] for name in starters}
    with ExitStack() as stack:
        folders = {name: Path(stack.enter_context(TemporaryDirectory())) for name in starters}
        for _ in range(starts + 1):
            for name, start in starters.items():
                with start(folders[name]) as server:
                    async with connect() as http:
                        reply = await Conversation(http, server).say(next(passages(INPUT_BYTES)))
                    seen[name].append(server.start_seconds + reply.seconds)
    return {name: median(each[1:]) for name, each in seen.items()}


async def long_chain(start: Starter, turns: int, *, is_ours: bool) -> Chain:
    """Disk is what the chain added to a folder on which the server had run before, once it has stopped."""
    with TemporaryDirectory() as data:
        async with connect() as http:
            with start(Path(data)) as server:
                await warm_up(http, server)
            before = folder_bytes(Path(data))
            with start(Path(data)) as server:
                conversation, costs = Conversation(http, server), Costs(server)
                for number, text in enumerate(islice(passages(INPUT_BYTES), turns), 1):
                    costs.record(number, (await conversation.say(text)).seconds)
                if is_ours:
                    await update_index(http, server)
                resident_mb = resident_bytes(server.pid) / 1e6
        return Chain(costs, (folder_bytes(Path(data)) - before) / conversation.content_bytes, resident_mb)


async def turns_a_second(start: Starter) -> float:
    with fresh(start) as server:
        rate, _ = await load.turns_a_second(server)
    return rate


async def added_ms_to_first_delta(
    starters: dict[str, Starter], model: Server, turns: int
) -> dict[str, float]:
    """The median wait for the first text of a streamed turn, less the wait for the model's own."""
    waits: dict[str, list[float]] = {name: [] for name in starters}
    direct = []
    with ExitStack() as stack:
        async with connect() as http:
            talks = {}
            for name, start in starters.items():
                await warm_up(http, server := stack.enter_context(fresh(start)), stream=True)
                talks[name] = Conversation(http, server, stream=True)
            for text in islice(passages(INPUT_BYTES), turns):
                for name, conversation in talks.items():
                    waits[name].append((await conversation.say(text)).first_text_seconds)
                    if name == RESPOOL:
                        request = await conversation.chat_request(model)
                        reply = await timed_post(http, f"{model.url}/chat/completions", request)
                        direct.append(reply.first_text_seconds)
    return {name: 1000 * (median(each) - median(direct)) for name, each in waits.items()}
