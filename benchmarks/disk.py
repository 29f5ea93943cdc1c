"""Disk over content, for a chat and for work with a tool, as `benchmarks.peers` measures it. It installs nothing."""

import argparse
import asyncio
from functools import partial

from . import servers
from .peers.chains import long_chain
from .peers.tool_work import through_respool
from .report import Verdicts, at_most, conclude


def judge_chat(disk_per_content: float) -> Verdicts:
    return at_most("disk for a byte of chat", disk_per_content, 0.9)


def judge_tool_work(disk_per_content: float) -> Verdicts:
    return at_most("disk for a byte of tool work", disk_per_content, 0.7)


async def measure(turns: int) -> Verdicts:
    with servers.instant_model() as model:
        start = partial(servers.respool, model)
        chat = await long_chain(start, turns, is_ours=True)
        tool_work = await through_respool(start, turns)
    return judge_chat(chat.disk_per_content) | judge_tool_work(tool_work.disk_per_content)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.disk", description=__doc__)
    parser.add_argument("--turns", type=int, default=200, help="of each kind (default: %(default)s)")
    turns = parser.parse_args().turns
    if turns < 1:
        parser.error("--turns must be at least 1")
    conclude(lambda: asyncio.run(measure(turns)))


if __name__ == "__main__":
    main()
