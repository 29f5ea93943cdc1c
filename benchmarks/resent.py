"""Histories that are sent whole every turn: disk against a `previous_response_id` chain, CPU against LiteLLM."""

import argparse
import asyncio
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import servers
from .chain import Plan, footprint
from .clients import Conversation, connect, update_index
from .costs import Costs
from .meters import folder_bytes
from .peers.installing import add_install_options, install
from .peers.starting import LITELLM, Starter, litellm
from .report import Verdicts, at_most, conclude, print_table, ratio
from .resending import CHAT, MESSAGES, RESPONSES, ResentConversation
from .servers import Server
from .text import INPUT_BYTES, passages

MAX_DISK_RATIO = 1.2
MAX_CPU_RATIO = 0.33

CHAIN = "previous_response_id"
DOORS = {f"/v1/{door.path}": door for door in (CHAT, MESSAGES, RESPONSES)}
CLIENTS: dict[str, Callable[..., Conversation | ResentConversation]] = {
    CHAIN: Conversation,
    **{name: partial(ResentConversation, door) for name, door in DOORS.items()},
    LITELLM: partial(ResentConversation, CHAT),
}


async def race(plan: Plan, running: dict[str, Server]) -> dict[str, Costs]:
    """The servers take turns, so that a change in the machine's load falls on all."""
    costs = {name: Costs(server) for name, server in running.items()}
    inputs = passages(INPUT_BYTES)
    async with connect() as http:
        for _ in range(plan.chains):
            talks = {
                name: CLIENTS[name](http, server, stream=plan.stream) for name, server in running.items()
            }
            for number in range(1, plan.turns + 1):
                text = next(inputs)
                for name, conversation in talks.items():
                    costs[name].record(number, (await conversation.say(text)).seconds)
    return costs


async def measure_cpu(plan: Plan, starters: dict[str, Starter]) -> Verdicts:
    with ExitStack() as stack:
        running = {}
        for name, start in starters.items():
            data = stack.enter_context(TemporaryDirectory())
            running[name] = stack.enter_context(start(Path(data)))
        await race(Plan(len(plan.first_tenth), 1, plan.stream), running)  # to warm up
        costs = await race(plan, running)
    print_speed(plan, costs)
    if LITELLM not in costs:
        return {}
    last = {name: each.mean_cpu_ms(plan.last_tenth) for name, each in costs.items()}
    verdicts: Verdicts = {}
    for name in DOORS:
        claim = f"CPU of the last turns of {name}, over LiteLLM's"
        verdicts |= at_most(claim, ratio(last[name], last[LITELLM]), MAX_CPU_RATIO)
    return verdicts


def print_speed(plan: Plan, costs: dict[str, Costs]) -> None:
    ends = (plan.first_tenth, plan.last_tenth)
    title = f"{plan.chains} conversations, {'streamed' if plan.stream else 'not streamed'}"
    first, last = (f"turns {turns[0]}-{turns[-1]}" for turns in ends)
    rows = (
        [
            name,
            *(f"{each.mean_cpu_ms(turns):.2f}" for turns in ends),
            f"{each.median_latency_ms(ends[1]):.2f}",
        ]
        for name, each in costs.items()
    )
    print_table(
        [title, f"CPU ms a turn, {first}", f"CPU ms a turn, {last}", f"Median latency ms, {last}"], *rows
    )


async def disk_bytes(plan: Plan, model: Server, name: str) -> int:
    """Every file that one conversation leaves in a new data folder, once the server has stopped."""
    with TemporaryDirectory() as data:
        with servers.respool(model, Path(data)) as respool:
            await race(Plan(plan.turns, 1, plan.stream), {name: respool})
            async with connect() as http:
                await update_index(http, respool)
        return folder_bytes(Path(data))


async def measure_disk(plan: Plan, model: Server) -> Verdicts:
    empty = await footprint(0, model, stream=plan.stream)
    added = {name: await disk_bytes(plan, model, name) - empty.disk_bytes for name in (CHAIN, *DOORS)}
    header = [f"{plan.turns} turns", f"Disk bytes, less {empty.disk_bytes:,} when empty"]
    print_table(header, *([name, f"{size:,}"] for name, size in added.items()))
    verdicts: Verdicts = {}
    for name in DOORS:
        verdicts |= at_most(
            f"disk of {name}, over a chain's", ratio(added[name], added[CHAIN]), MAX_DISK_RATIO
        )
    return verdicts


async def measure(options: argparse.Namespace) -> Verdicts:
    plan = Plan(options.turns, options.chains, options.stream)
    with servers.instant_model() as model:
        starters: dict[str, Starter] = dict.fromkeys((CHAIN, *DOORS), partial(servers.respool, model))
        if not options.no_peer:
            starters[LITELLM] = partial(litellm, install(options.peers, options.python, "litellm"), model)
        return await measure_cpu(plan, starters) | await measure_disk(plan, model)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.resent", description=__doc__)
    parser.add_argument("--turns", type=int, default=200, help="in each conversation (default: %(default)s)")
    parser.add_argument("--chains", type=int, default=3, help="conversations to average over (default: 3)")
    parser.add_argument("--stream", action="store_true", help="ask for streamed answers")
    parser.add_argument("--no-peer", action="store_true", help="install nothing, and judge only the disk")
    add_install_options(parser)
    options = parser.parse_args()
    if min(options.turns, options.chains) < 1:
        parser.error("--turns and --chains must be at least 1")
    conclude(lambda: asyncio.run(measure(options)))


if __name__ == "__main__":
    main()
