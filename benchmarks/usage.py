"""Usage reports over a large ledger, against SQLite's own sum of the same rows with no grouping."""

import argparse
import asyncio
import csv
import json
import sqlite3
import sys
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, Request, build_opener

from respool.history.keys import OPERATOR, Grants
from respool.history.usage import Charge, Usage
from respool.store.db.transaction import Transaction
from respool.store.sqlite.database import SqliteDatabase
from respool.store.tables import keys, ledger, sessions

from . import servers
from .meters import cpu_seconds
from .report import print_machine, print_table, print_verdicts
from .servers import BenchmarkError, Server

MAX_RATIO = 3
ROUNDS = 5
START_MS, YEAR_MS = 1_735_689_600_000, 365 * 86_400_000
MEAN_PAUSE_MS = 30_000
AGENTS = ("builtin", "pi", "codex", "opencode", "claude")
KEYS, USERS, WORKSPACES = 10, 1000, 50
MODELS = [f"provider/model-{number}" for number in range(8)]

BARE_SUM = """
SELECT COUNT(*), SUM(input_tokens), SUM(cache_read_tokens), SUM(cache_write_tokens), SUM(output_tokens),
    SUM(cost_pico_usd) FROM ledger"""

REPORTS = (
    "",
    *(
        f"group_by={grouping}"
        for grouping in ("day", "model", "agent", "session", "purpose", "key", "user", "workspace")
    ),
    "group_by=day&tz=America/New_York",
    "group_by=day,model&tz=America/New_York&since=2024-12-31T10:07:00",
    "group_by=session&format=csv",
    "group_by=key,user,workspace",
    "group_by=day,model,agent,session,purpose&tz=America/New_York",
)


def bill_session(tx: Transaction, random: Random, calls: int) -> None:
    """One agent on one model, at some time in the year. One call in fifty is a summary."""
    at, model, charges = START_MS + random.randrange(YEAR_MS), random.choice(MODELS), []
    for _ in range(calls):
        at += random.randrange(2 * MEAN_PAUSE_MS)
        usage = Usage(*(random.randrange(most) for most in (3000, 90_000, 700, 900, 100)))
        purpose = "summary" if random.random() < 0.02 else "turn"
        charges.append(Charge(model, usage, Decimal(usage.prompt).scaleb(-7), purpose, created_at=at))
    # A user has one key and one folder.
    user = random.randrange(USERS)
    payer = {
        "owner_id": user % KEYS + 1,
        "end_user": f"user-{user}",
        "workspace": f"/srv/{user % WORKSPACES}",
    }
    ledger.record(tx, charges, sessions.create(tx, "native", **payer).id, None, random.choice(AGENTS))


async def fill(path: Path, calls: int, session_calls: int) -> None:
    with closing(SqliteDatabase(path).acting_for(OPERATOR)) as db:
        await db.write(lambda tx: bill_all(tx, calls, session_calls))


def bill_all(tx: Transaction, calls: int, session_calls: int) -> None:
    random = Random(0)
    for number in range(KEYS):
        keys.create(tx, f"key-{number}", f"secret-{number}", Grants())
    for billed in range(0, calls, session_calls):
        bill_session(tx, random, min(session_calls, calls - billed))


def bare_sum(database: sqlite3.Connection) -> tuple[float, int]:
    """Its CPU seconds, and the input tokens."""
    before = time.process_time()
    _, input_tokens, *_ = database.execute(BARE_SUM).fetchone()
    return time.process_time() - before, input_tokens


def report(respool: Server, query: str) -> tuple[float, list[int]]:
    """The server's CPU seconds for the whole request, and the input tokens of each group."""
    url = f"{respool.url.removesuffix('/v1')}/api/usage?{query}"
    request = Request(url, headers={"Authorization": f"Bearer {servers.TOKEN}"})
    before = cpu_seconds(respool.pid)
    with build_opener(ProxyHandler({})).open(request) as reply:
        body = reply.read().decode()
    seconds = cpu_seconds(respool.pid) - before
    if "csv" in query:
        return seconds, [int(row["input_tokens"]) for row in csv.DictReader(body.splitlines())]
    answer = json.loads(body)
    return seconds, [group["input_tokens"] for group in answer["groups"] or [answer["total"]]]


def compare(respool: Server, database: sqlite3.Connection, query: str) -> tuple[int, float, float]:
    """The number of groups, and the median seconds of each. The two take turns."""
    ours, floor = [], []
    for _ in range(ROUNDS):
        (seconds, groups), (bare_seconds, expected) = report(respool, query), bare_sum(database)
        if sum(groups) != expected:
            raise BenchmarkError(f"The report for '{query}' does not add up to the ledger.")
        ours.append(seconds)
        floor.append(bare_seconds)
    return len(groups), median(ours), median(floor)


def measure(calls: int, session_calls: int) -> float:
    """Print the table, and return the worst ratio."""
    with TemporaryDirectory() as data, servers.instant_model() as model:
        path = Path(data, "respool.db")
        asyncio.run(fill(path, calls, session_calls))
        with servers.respool(model, Path(data)) as respool, closing(sqlite3.connect(path)) as database:
            results = {query: compare(respool, database, query) for query in REPORTS}
    rows = (
        [
            f"`{query}`" if query else "total",
            f"{groups:,}",
            f"{ours * 1000:.0f}",
            f"{bare * 1000:.0f}",
            f"{ours / bare:.2f}",
        ]
        for query, (groups, ours, bare) in results.items()
    )
    print_table([f"Report over {calls:,} calls", "Groups", "CPU ms", "Bare sum", "Ratio"], *rows)
    return max(ours / bare for _, ours, bare in results.values())


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.usage", description=__doc__)
    parser.add_argument("--calls", type=int, default=1_000_000, help="in the ledger (default: %(default)s)")
    parser.add_argument(
        "--session-calls", type=int, default=100, help="in each session (default: %(default)s)"
    )
    options = parser.parse_args()
    if min(options.calls, options.session_calls) < 1:
        parser.error("--calls and --session-calls must be at least 1")
    print_machine()
    try:
        worst = measure(options.calls, options.session_calls)
    except BenchmarkError as error:
        sys.exit(str(error))
    print_verdicts(
        {f"the slowest report takes {worst:.2f} times the bare sum (limit {MAX_RATIO})": worst <= MAX_RATIO}
    )
    sys.exit(0 if worst <= MAX_RATIO else 1)


if __name__ == "__main__":
    main()
