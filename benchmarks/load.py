"""How many turns a second a server takes when many chains go on at once."""

import asyncio
import time
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from . import servers
from .clients import Conversation, connect, warm_up
from .meters import cpu_seconds
from .report import Verdicts, at_least, print_table
from .servers import Server
from .text import INPUT_BYTES, passages

CHAINS, TURNS_OF_EACH = 32, 10
MIN_RATIO_TO_PEERS = 30
# As `benchmarks.peers` measured it on the machine of docs/performance.md. Elsewhere, only that ratio counts.
BEST_PEERS_RATE = 20.4


async def turns_a_second(server: Server) -> tuple[float, float]:
    """Also returns the server's CPU ms for a turn."""

    async def talk(conversation: Conversation) -> None:
        for text in islice(inputs, TURNS_OF_EACH):
            await conversation.say(text)

    inputs, turns = passages(INPUT_BYTES), CHAINS * TURNS_OF_EACH
    async with connect() as http:
        await warm_up(http, server)
        began, cpu_before = time.perf_counter(), cpu_seconds(server.pid)
        await asyncio.gather(*(talk(Conversation(http, server)) for _ in range(CHAINS)))
        return turns / (time.perf_counter() - began), 1000 * (cpu_seconds(server.pid) - cpu_before) / turns


async def measure(model: Server, rounds: int) -> Verdicts:
    """Respool alone, with a new server for each round."""
    results = []
    for _ in range(rounds):
        with TemporaryDirectory() as data, servers.respool(model, Path(data)) as respool:
            results.append(await turns_a_second(respool))
    rates, cpu_ms = zip(*results, strict=True)
    print_table(
        [f"{CHAINS} chains at once", "Median", "Least", "Most"],
        ["Turns a second", *(f"{pick(rates):.0f}" for pick in (median, min, max))],
        ["CPU ms a turn", *(f"{pick(cpu_ms):.2f}" for pick in (median, min, max))],
    )
    claim = f"turns a second, over the {BEST_PEERS_RATE} on record for the best peer"
    return at_least(claim, median(rates) / BEST_PEERS_RATE, MIN_RATIO_TO_PEERS)
