"""What budgets and rate limits add to a turn of a chain: `python -m benchmarks.chain --limits`."""

from collections.abc import Collection
from contextlib import AsyncExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp

from . import servers
from .clients import Conversation, call, connect
from .costs import Costs
from .report import Verdicts, at_most, print_table, ratio
from .servers import MODEL, BenchmarkError, Server
from .text import INPUT_BYTES, passages

MAX_RATIO = 1.1
TOKEN, OFF, ON = "The token, no limits", "A key, no limits", "A key, all limits"

_PRICES = f'{{"{MODEL}": {{"price": {{"input": 3, "output": 15}}}}}}'
_KEY_LIMITS = {"max_usd": 10**6, "requests_per_minute": 10**6, "tokens_per_minute": 10**9}
_BUDGETS = [
    {"name": "server", "max_usd": 10**6, "period": "month", "tz": "Europe/Berlin"},
    {"name": "key", "key": "k", "max_tokens": 10**12, "period": "day"},
]


async def client_of(server: Server, case: str) -> aiohttp.ClientSession:
    if case == TOKEN:
        return connect()
    async with connect() as http:
        key = await call(
            http, f"{server.origin}/api/keys", {"name": "k"} | (_KEY_LIMITS if case == ON else {})
        )
        for budget in _BUDGETS if case == ON else []:
            await call(http, f"{server.origin}/api/budgets", budget)
    return connect(key["secret"])


async def measure(model: Server, turns: int, chains: int, *, stream: bool) -> Verdicts:
    """The three servers take turns, so that a change in the machine's load falls on all."""
    async with AsyncExitStack() as stack:
        clients = {}
        for case in (TOKEN, OFF, ON):
            data = Path(stack.enter_context(TemporaryDirectory()))
            server = stack.enter_context(servers.respool(model, data, RESPOOL_MODELS=_PRICES))
            clients[case] = server, await stack.enter_async_context(await client_of(server, case))
        await race(clients.values(), min(turns, 20), 1, stream=stream)
        costs = dict(zip(clients, await race(clients.values(), turns, chains, stream=stream), strict=True))
        async with connect() as http:
            found = await call(http, f"{clients[ON][0].origin}/api/budgets")
    if not all(each["spent_tokens"] for each in found["data"]):
        raise BenchmarkError("The budgets counted nothing.")
    every = range(1, turns + 1)
    cpu = {case: each.mean_cpu_ms(every) for case, each in costs.items()}
    latency = {case: each.median_latency_ms(every) for case, each in costs.items()}
    rows = ([case, f"{cpu[case]:.2f}", f"{latency[case]:.2f}"] for case in costs)
    print_table([f"{chains} chains of {turns} turns", "CPU ms a turn", "Median latency ms"], *rows)
    return at_most("CPU with limits, over none", ratio(cpu[ON], cpu[OFF]), MAX_RATIO) | at_most(
        "latency with limits, over none", ratio(latency[ON], latency[OFF]), MAX_RATIO
    )


async def race(
    clients: Collection[tuple[Server, aiohttp.ClientSession]], turns: int, chains: int, *, stream: bool
) -> list[Costs]:
    costs = [Costs(server) for server, _ in clients]
    inputs = passages(INPUT_BYTES)
    for _ in range(chains):
        conversations = [Conversation(http, server, stream=stream) for server, http in clients]
        for number in range(1, turns + 1):
            text = next(inputs)
            for conversation, cost in zip(conversations, costs, strict=True):
                cost.record(number, (await conversation.say(text)).seconds)
    return costs
