"""Respool beside ogx, hermes-agent, LangGraph, the Agents SDK and a relay that stores nothing, in one run."""

import argparse
import asyncio
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from benchmarks import chain, load, servers
from benchmarks.costs import Costs
from benchmarks.disk import judge_chat, judge_tool_work
from benchmarks.report import Verdicts, at_least, at_most, conclude, print_table
from benchmarks.servers import Server

from . import chains, tool_work
from .chart import chart
from .idle import measure_idle
from .installing import Installed, add_install_options, install
from .starting import OGX, RESPOOL, Starter, starters
from .stores import KEEPERS

TURNS = 200
STRETCH = 20
MIDDLE, END = range(81, 101), range(181, 201)
RELAY = "Relay"


def print_rows(title: str, rows: Mapping[str, Mapping[str, float]]) -> None:
    names = list(next(iter(rows.values())))
    cells = ([label, *(f"{row[name]:,.2f}" for name in names)] for label, row in rows.items())
    print_table([title, *names], *cells)


def of_peers(figures: Mapping[str, float]) -> list[float]:
    return [figure for name, figure in figures.items() if name != RESPOOL]


async def measure_chain(each: dict[str, Starter], model: Server, picture: Path | None) -> Verdicts:
    ours, floor = await chain.measure_speed(chain.Plan(TURNS, 10, stream=False), model)
    long = {
        name: await chains.long_chain(start, TURNS, is_ours=name == RESPOOL) for name, start in each.items()
    }
    # One chain is too short to time a fast server: a single indexing would decide a stretch.
    costs = {name: one.costs for name, one in long.items()} | {RESPOOL: ours}
    middle, end = ({name: one.mean_cpu_ms(turns) for name, one in costs.items()} for turns in (MIDDLE, END))
    disk = {name: one.disk_per_content for name, one in long.items()}
    rows = {
        "CPU ms a turn, turns 81-100": middle,
        "CPU ms a turn, turns 181-200": end,
        "Disk / content": disk,
        "RSS MB at the end": {name: one.resident_mb for name, one in long.items()},
    }
    print_rows(f"A chain of {TURNS} turns", rows)
    if picture:
        draw(picture, costs | {RELAY: floor})
    return (
        at_most(
            "CPU at turn 200, over the relay's", end[RESPOOL] / floor.mean_cpu_ms(END), chain.MAX_CPU_RATIO
        )
        | at_least("ogx's CPU at turn 100, over ours", middle[OGX] / middle[RESPOOL], 50)
        | judge_chat(disk[RESPOOL])
    )


def draw(picture: Path, costs: dict[str, Costs]) -> None:
    ends = range(STRETCH, TURNS + 1, STRETCH)
    lines = {
        name: [(end, one.mean_cpu_ms(range(end - STRETCH + 1, end + 1))) for end in ends]
        for name, one in costs.items()
    }
    picture.write_text(chart("The server's CPU for a turn, in ms (log scale)", "Turns in the chain", lines))


async def measure_load(each: dict[str, Starter], model: Server) -> Verdicts:
    rates = {name: await chains.turns_a_second(start) for name, start in each.items()}
    waits = await chains.added_ms_to_first_delta(each, model, STRETCH)
    print_rows("", {f"{load.CHAINS} chains, turns a second": rates, "Added ms to the first delta": waits})
    rate = at_least(
        "turns a second, over the best peer's", rates[RESPOOL] / max(of_peers(rates)), load.MIN_RATIO_TO_PEERS
    )
    return rate | at_most("added wait, over the best peer's", waits[RESPOOL] / min(of_peers(waits)), 0.2)


async def measure_tools(installed: Installed, respool: Starter) -> Verdicts:
    work = {RESPOOL: await tool_work.through_respool(respool, TURNS)}
    work |= {name: tool_work.through_library(installed, name, TURNS) for name in KEEPERS}
    rows = {
        "CPU ms a turn, turns 181-200": {name: fmean(one.cpu_ms[-STRETCH:]) for name, one in work.items()},
        "Disk / content": {name: one.disk_per_content for name, one in work.items()},
    }
    print_rows(f"{TURNS} turns with a tool", rows)
    return judge_tool_work(work[RESPOOL].disk_per_content)


async def measure(options: argparse.Namespace) -> Verdicts:
    installed = install(options.peers, options.python, "ogx", "hermes", "stores")
    with servers.instant_model() as model:
        each = starters(installed, model)
        return (
            await measure_idle(each)
            | await measure_load(each, model)
            | await measure_tools(installed, each[RESPOOL])
            | await measure_chain(each, model, options.chart)
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers", description=__doc__)
    add_install_options(parser)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    options = parser.parse_args()
    conclude(lambda: asyncio.run(measure(options)))


if __name__ == "__main__":
    main()
