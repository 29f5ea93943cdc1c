"""How long each server takes to be ready and to finish a first turn, and its memory at rest.

Run alone, it installs only hermes-agent.
"""

import argparse
import asyncio

from benchmarks import servers
from benchmarks.report import Verdicts, at_most, conclude, print_table

from . import chains
from .installing import add_install_options, install
from .starting import HERMES, RESPOOL, Starter, starters

STARTS = 5
MAX_START = 0.65


async def measure_idle(each: dict[str, Starter]) -> Verdicts:
    idle = chains.idle(each, STARTS)
    first_turns = await chains.first_turn_seconds(each, STARTS)
    print_table(
        ["Idle", *idle],
        ["Seconds to ready", *(f"{one.start_seconds:.2f}" for one in idle.values())],
        ["CPU seconds to ready", *(f"{one.start_cpu_seconds:.2f}" for one in idle.values())],
        ["Seconds to the end of a first turn", *(f"{seconds:.2f}" for seconds in first_turns.values())],
        ["RSS MB", *(f"{one.resident_mb:.0f}" for one in idle.values())],
    )
    start = at_most(
        "start, over hermes-agent's", idle[RESPOOL].start_seconds / idle[HERMES].start_seconds, MAX_START
    )
    return start | at_most("idle MB", idle[RESPOOL].resident_mb, 100)


def measure(options: argparse.Namespace) -> Verdicts:
    installed = install(options.peers, options.python, "hermes")
    with servers.instant_model() as model:
        each = starters(installed, model)
        return asyncio.run(measure_idle({name: each[name] for name in (RESPOOL, HERMES)}))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.peers.idle", description=__doc__)
    add_install_options(parser)
    options = parser.parse_args()
    conclude(lambda: measure(options))


if __name__ == "__main__":
    main()
