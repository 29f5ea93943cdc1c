"""A long `previous_response_id` chain: CPU and latency against a relay that stores nothing, memory, and disk."""

import argparse
import asyncio
import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

from . import limits, load, servers
from .clients import Conversation, connect, timed_post, update_index
from .costs import Costs
from .meters import folder_bytes, resident_bytes
from .report import Verdicts, at_most, conclude, print_table, ratio
from .servers import Server
from .text import INPUT_BYTES, passages

MAX_CPU_RATIO = 2.5
# Twice the turns take twice the disk if history is stored once, and four times if each turn stores it all.
MAX_DISK_GROWTH = 2.2


@dataclass(frozen=True, slots=True)
class Plan:
    turns: int
    chains: int
    stream: bool
    limits: bool = False
    at_once: bool = False

    @property
    def first_tenth(self) -> range:
        return range(1, math.ceil(self.turns / 10) + 1)

    @property
    def last_tenth(self) -> range:
        return range(self.turns - len(self.first_tenth) + 1, self.turns + 1)


@dataclass(frozen=True, slots=True)
class Footprint:
    turns: int
    content_bytes: int
    disk_bytes: int


async def race(plan: Plan, model: Server, respool: Server, relay: Server) -> tuple[Costs, Costs]:
    """The two take turns, so that a change in the machine's load falls on both."""
    ours, floor = Costs(respool), Costs(relay)
    inputs = passages(INPUT_BYTES)
    async with connect() as http:
        for _ in range(plan.chains):
            conversation = Conversation(http, respool, stream=plan.stream)
            for number in range(1, plan.turns + 1):
                ours.record(number, (await conversation.say(next(inputs))).seconds)
                request = await conversation.chat_request(model)
                floor.record(
                    number, (await timed_post(http, f"{relay.url}/chat/completions", request)).seconds
                )
    return ours, floor


async def measure_speed(plan: Plan, model: Server) -> tuple[Costs, Costs]:
    """Print the table, and return Respool's costs and the relay's."""
    with (
        TemporaryDirectory() as data,
        servers.respool(model, Path(data)) as respool,
        servers.relay(model, stream=plan.stream) as relay,
    ):
        warm_up = Plan(len(plan.first_tenth), 1, plan.stream)
        await race(warm_up, model, respool, relay)
        ours, floor = await race(plan, model, respool, relay)
        print_speed(plan, speed_figures(plan, ours), speed_figures(plan, floor))
    return ours, floor


def speed_figures(plan: Plan, costs: Costs) -> dict[str, float]:
    ends = {f"turns {turns[0]}-{turns[-1]}": turns for turns in (plan.first_tenth, plan.last_tenth)}
    return {
        **{f"CPU ms a turn, {name}": costs.mean_cpu_ms(turns) for name, turns in ends.items()},
        **{f"Median latency ms, {name}": costs.median_latency_ms(turns) for name, turns in ends.items()},
        "RSS MB at the end": resident_bytes(costs.server.pid) / 1e6,
    }


def print_speed(plan: Plan, ours: dict[str, float], floor: dict[str, float]) -> None:
    title = f"{plan.chains} chains, {'streamed' if plan.stream else 'not streamed'}"
    rows = (
        [name, f"{ours[name]:.2f}", f"{floor[name]:.2f}", f"{ratio(ours[name], floor[name]):.2f}"]
        for name in ours
    )
    print_table([title, "Respool", "Relay", "Ratio"], *rows)


async def measure_disk(plan: Plan, model: Server) -> float:
    """Print the table, and return how many times more disk a chain of twice the length takes."""
    empty, *chains = [await footprint(n * plan.turns, model, stream=plan.stream) for n in range(3)]
    added = [chain.disk_bytes - empty.disk_bytes for chain in chains]
    rows = (
        [str(chain.turns), f"{chain.content_bytes:,}", f"{disk:,}", f"{disk / chain.content_bytes:.2f}"]
        for chain, disk in zip(chains, added, strict=True)
    )
    disk_title = f"Disk bytes, less {empty.disk_bytes:,} when empty"
    print_table(["Turns", "Content bytes", disk_title, "Disk / content"], *rows)
    return ratio(added[1], added[0])


async def footprint(turns: int, model: Server, *, stream: bool) -> Footprint:
    """Every file that one chain leaves in a new data folder, once the server has stopped."""
    with TemporaryDirectory() as data:
        with servers.respool(model, Path(data)) as respool:
            async with connect() as http:
                conversation = Conversation(http, respool, stream=stream)
                for text in islice(passages(INPUT_BYTES), turns):
                    await conversation.say(text)
                await update_index(http, respool)
        return Footprint(turns, conversation.content_bytes, folder_bytes(Path(data)))


async def measure(plan: Plan) -> Verdicts:
    with servers.instant_model() as model:
        if plan.limits:
            return await limits.measure(model, plan.turns, plan.chains, stream=plan.stream)
        if plan.at_once:
            return await load.measure(model, plan.chains)
        ours, floor = await measure_speed(plan, model)
        growth = await measure_disk(plan, model)
    cpu = ratio(ours.mean_cpu_ms(plan.last_tenth), floor.mean_cpu_ms(plan.last_tenth))
    speed = at_most("CPU of the last turns, over the relay's", cpu, MAX_CPU_RATIO)
    return speed | at_most("disk for twice the turns", growth, MAX_DISK_GROWTH)


def parse_plan() -> Plan:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chain", description=__doc__)
    parser.add_argument("--turns", type=int, default=200, help="in each chain (default: %(default)s)")
    parser.add_argument("--chains", type=int, default=10, help="to average over (default: %(default)s)")
    parser.add_argument("--stream", action="store_true", help="ask for streamed responses")
    parser.add_argument("--limits", action="store_true", help="compare budgets and rate limits with none")
    parser.add_argument(
        "--at-once", action="store_true", help=f"time {load.CHAINS} chains at once, --chains times"
    )
    plan = Plan(**vars(parser.parse_args()))
    if min(plan.turns, plan.chains) < 1:
        parser.error("--turns and --chains must be at least 1")
    return plan


def main() -> None:
    plan = parse_plan()
    conclude(lambda: asyncio.run(measure(plan)))


if __name__ == "__main__":
    main()
