"""Whether an old session costs more than a young one. Each has a server of its own, with the same window."""

import argparse
import asyncio
from collections.abc import Awaitable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory

import aiohttp

from . import servers
from .aging import repeat_history
from .clients import Conversation, call, connect, update_index
from .meters import cpu_seconds
from .report import Verdicts, at_most, conclude, print_table, ratio
from .servers import BenchmarkError, Server
from .text import INPUT_BYTES, passages

MAX_TURN_RATIO = 1.1
MAX_RATIO = 1.3
MAX_RATIO_AFTER_RESTART = 2
# Small enough that 100 entries have filled it, so young and old differ in age and not in context.
WINDOW = 16_000

TURN = "A turn of a chain"
FIRST_OF_SERVER = "The server's first turn after a restart"
FIRST_OF_CHAIN = "The chain's first turn after a restart"
RUN = "A run of a session"
PAGES = {
    "Its newest page of entries": "entries",
    "Its newest 20 runs": "runs?limit=20",
    "Its newest 20 checkpoints": "checkpoints?limit=20",
}

_inputs = passages(INPUT_BYTES)


@dataclass(frozen=True, slots=True)
class Plan:
    """A young chain has `turns` turns, and a young session half as many entries. `stretch` turns are averaged.

    The old ones have `old_age` of each, which is a multiple of `turns`.
    """

    turns: int = 200
    old_age: int = 100_000
    stretch: int = 40
    repeats: int = 10


@dataclass
class Subject:
    """A data folder. Measuring ages a session, so the young folder has several, which take turns."""

    http: aiohttp.ClientSession
    data: Path
    chains: list[str | None] = field(default_factory=list)
    sessions: list[str] = field(default_factory=list)
    cpu_ms: dict[str, list[float]] = field(default_factory=dict)
    server: Server = field(init=False)
    last_run: str = field(init=False)

    def start(self, model: Server, stack: ExitStack) -> None:
        self.server = stack.enter_context(servers.respool(model, self.data, WINDOW))

    async def grow(self, turns: int, entries: int) -> None:
        """Add a chain of responses and a native session."""
        self.chains.append(None)
        self.sessions.append((await call(self.http, f"{self.server.origin}/api/sessions", {}))["id"])
        await self.go_on(turns, entries)

    async def go_on(self, turns: int, entries: int) -> None:
        """Lengthen the newest chain and session."""
        for _ in range(turns):
            await self.turn(-1)
        for _ in range(entries // 2):
            await self.run(-1)
        await update_index(self.http, self.server)

    async def turn(self, index: int) -> None:
        chain = Conversation(self.http, self.server, may_compact=True)
        chain.previous_id = self.chains[index % len(self.chains)]
        await chain.say(next(_inputs))
        self.chains[index % len(self.chains)] = chain.previous_id

    async def run(self, index: int) -> None:
        run = await call(self.http, self._session_url(index, "runs"), {"input": next(_inputs), "wait": True})
        if run["status"] != "completed":
            raise BenchmarkError(f"A run did not complete: {run['error']}")
        self.last_run = run["id"]

    async def page(self, index: int, path: str) -> None:
        if not (await call(self.http, self._session_url(index, path)))["data"]:
            raise BenchmarkError(f"The session has no {path}.")

    async def charge(self, name: str, work: Awaitable[object]) -> None:
        before = cpu_seconds(self.server.pid)
        await work
        self.note(name, cpu_seconds(self.server.pid) - before)

    def note(self, name: str, seconds: float) -> None:
        self.cpu_ms.setdefault(name, []).append(1000 * seconds)

    def _session_url(self, index: int, path: str) -> str:
        return f"{self.server.origin}/api/sessions/{self.sessions[index % len(self.sessions)]}/{path}"


async def make_old(subject: Subject, plan: Plan, model: Server) -> None:
    """Take `plan.turns` turns, and copy them until only as many again are missing from the old age."""
    with ExitStack() as stack:
        subject.start(model, stack)
        await subject.grow(plan.turns, plan.turns)
    copies = plan.old_age // plan.turns - 2
    subject.chains[0] = await repeat_history(subject.data, subject.chains[0] or "", copies)
    await repeat_history(subject.data, subject.last_run, copies)
    with ExitStack() as stack:
        subject.start(model, stack)
        await update_index(subject.http, subject.server)


async def measure_warm(subjects: Sequence[Subject], index: int, steps: int) -> None:
    """A stretch long enough to hold a compaction is charged as one, with the indexing of what it added.

    The subjects take turns, so that a change in the machine's load falls on both.
    """
    for name, path in PAGES.items():
        for subject in [*subjects] * steps:
            await subject.charge(name, subject.page(index, path))
    for name, step in ((TURN, Subject.turn), (RUN, Subject.run)):
        clocks = [cpu_seconds(subject.server.pid) for subject in subjects]
        for subject in [*subjects] * steps:
            await step(subject, index)
        for subject, before in zip(subjects, clocks, strict=True):
            await update_index(subject.http, subject.server)
            subject.note(name, (cpu_seconds(subject.server.pid) - before) / steps)


async def measure_cold(subject: Subject, model: Server, index: int) -> None:
    """A process loads some things on first use. Another chain pays for that, or it would hide the session's cost."""
    with ExitStack() as stack:
        subject.start(model, stack)
        await subject.charge(FIRST_OF_SERVER, Conversation(subject.http, subject.server).say(next(_inputs)))
        await subject.charge(FIRST_OF_CHAIN, subject.turn(index))


async def measure(plan: Plan, model: Server) -> Verdicts:
    with TemporaryDirectory() as young_data, TemporaryDirectory() as old_data:
        async with connect() as http:
            young, old = Subject(http, Path(young_data)), Subject(http, Path(old_data))
            await make_old(old, plan, model)
            with ExitStack() as stack:
                young.start(model, stack)
                old.start(model, stack)
                await old.go_on(plan.turns, plan.turns)
                for _ in range(plan.repeats):
                    await young.grow(plan.turns, plan.turns // 2)
                for index in range(plan.repeats):
                    await measure_warm((young, old), index, plan.stretch)
            for index in range(plan.repeats):
                for subject in (young, old):
                    await measure_cold(subject, model, index)
    return report(plan, young, old)


def report(plan: Plan, young: Subject, old: Subject) -> Verdicts:
    chain, session = (
        f"{plan.turns} and {plan.old_age:,} turns",
        f"{plan.turns // 2} and {plan.old_age:,} entries",
    )
    rows = {
        TURN: (chain, fmean, MAX_TURN_RATIO),
        FIRST_OF_CHAIN: (chain, median, MAX_RATIO_AFTER_RESTART),
        RUN: (session, fmean, MAX_RATIO),
        **dict.fromkeys(PAGES, (session, median, MAX_RATIO)),
    }
    table, verdicts = [], {}
    for name, (ages, average, limit) in rows.items():
        costs = average(young.cpu_ms[name]), average(old.cpu_ms[name])
        table.append([name, ages, *(f"{cost:.2f}" for cost in costs), f"{ratio(costs[1], costs[0]):.2f}"])
        verdicts |= at_most(f"{name.lower()}, old over young", ratio(costs[1], costs[0]), limit)
    print_table(["CPU ms", "Ages", "Young", "Old", "Ratio"], *table)
    print(f"{FIRST_OF_SERVER}, of any chain, takes {median(old.cpu_ms[FIRST_OF_SERVER]):.0f} ms of CPU.\n")
    return verdicts


def main() -> None:
    def run() -> Verdicts:
        with servers.instant_model() as model:
            return asyncio.run(measure(plan, model))

    parser = argparse.ArgumentParser(prog="python -m benchmarks.age", description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, only to see that it runs")
    parser.add_argument("--old-age", type=int, default=Plan().old_age, help="in turns (default: %(default)s)")
    arguments = parser.parse_args()
    plan = Plan(4, 32, 1, 1) if arguments.quick else Plan(old_age=arguments.old_age)
    if plan.old_age % plan.turns or plan.old_age < 2 * plan.turns:
        parser.error(f"--old-age must be a multiple of {plan.turns}, and at least {2 * plan.turns}")
    conclude(run)


if __name__ == "__main__":
    main()
