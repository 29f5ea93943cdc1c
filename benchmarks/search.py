"""What the search index costs on disk, and whether a search in one session slows as others pile up."""

import argparse
import asyncio
import sqlite3
import sys
import time
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from respool.history.entries import UserMessage
from respool.history.keys import OPERATOR
from respool.history.parts import Text
from respool.history.query import Query
from respool.store.db.transaction import Transaction
from respool.store.search import index
from respool.store.search.candidates import candidates
from respool.store.search.indexing import catch_up
from respool.store.sqlite.database import SqliteDatabase
from respool.store.tables import entries, holders, sessions

from . import servers
from .clients import Conversation, connect
from .meters import folder_bytes
from .report import print_machine, print_table, print_verdicts
from .text import INPUT_BYTES, passages

MAX_DISK_RATIO = 2
# Four times the sessions would take four times as long, if a search had to pass over them.
MAX_SLOWDOWN = 2
TURNS = 200
SESSION_ENTRIES = 100
ENTRY_BYTES = 300
COMMON_WORDS = "the object"


async def run_chain(model: servers.Server, data: Path, turns: int) -> int:
    """Returns the bytes of content."""
    with servers.respool(model, data) as respool:
        async with connect() as http:
            conversation = Conversation(http, respool, stream=False)
            for text in islice(passages(INPUT_BYTES), turns):
                await conversation.say(text)
    return conversation.content_bytes


async def bytes_with_index(data: Path, batch_ends: range) -> int:
    """The size of the data folder, once its index is made anew in these batches."""
    with closing(SqliteDatabase(data / "respool.db").acting_for(OPERATOR)) as db:
        await db.write(index.reset)
    with closing(sqlite3.connect(data / "respool.db")) as database:
        database.executescript("PRAGMA incremental_vacuum")
    with closing(SqliteDatabase(data / "respool.db").acting_for(OPERATOR)) as db:
        for through_id in batch_ends:
            await db.write(lambda tx, last=through_id: index.add(tx, index.next_batch(tx, last)))
    return folder_bytes(data)


async def measure_disk() -> float:
    with servers.instant_model() as model, TemporaryDirectory() as empty, TemporaryDirectory() as data:
        await run_chain(model, Path(empty), 0)
        content, base = await run_chain(model, Path(data), TURNS), folder_bytes(Path(empty))
        end = 2 * TURNS + 1
        ways = {
            "None": range(0),
            "Written every 100 turns": range(200, end, 200),
            "Written after every turn": range(2, end, 2),
        }
        sizes = {name: await bytes_with_index(Path(data), ends) - base for name, ends in ways.items()}
    rows = ([name, f"{size:,}", f"{size / content:.2f}"] for name, size in sizes.items())
    print_table([f"Index of {TURNS} turns", "Disk bytes", "Disk / content"], *rows)
    return max(sizes.values()) / content


def interleave(tx: Transaction, count: int) -> int:
    """Sessions that take turns to grow. Returns the id of the first."""
    texts, heads = passages(ENTRY_BYTES), [None] * count
    for _ in range(SESSION_ENTRIES):
        heads = [entries.append(tx, head, None, [UserMessage((Text(next(texts)),))])[0].id for head in heads]
    return min(sessions.create(tx, "native", head_id=head).id for head in heads)


def lookup_seconds(tx: Transaction, session_id: int) -> float:
    before = time.thread_time()
    list(candidates(tx, Query(COMMON_WORDS), holders.held_by(tx, session_id), None))
    return time.thread_time() - before


async def measure_among(count: int) -> tuple[float, float]:
    """CPU seconds to index an entry, and to look up every candidate in one session."""
    with (
        TemporaryDirectory() as data,
        closing(SqliteDatabase(Path(data, "respool.db")).acting_for(OPERATOR)) as db,
    ):
        session_id = await db.write(partial(interleave, count=count))
        before = time.process_time()
        await catch_up(db)
        indexing = (time.process_time() - before) / (count * SESSION_ENTRIES)
        return indexing, median(
            [await db.read(partial(lookup_seconds, session_id=session_id)) for _ in range(21)]
        )


async def measure(count: int) -> dict[str, bool]:
    disk = await measure_disk()
    costs = {each: await measure_among(each) for each in (1, count // 4, count)}
    rows = ([f"{each:,}", *(f"{seconds * 1000:.2f}" for seconds in cost)] for each, cost in costs.items())
    print_table(
        [f"Sessions of {SESSION_ENTRIES} entries", "CPU ms to index an entry", "CPU ms to look in a session"],
        *rows,
    )
    slowdown = costs[count][1] / costs[count // 4][1]
    return {
        f"history and index take {disk:.2f} times the content (limit {MAX_DISK_RATIO})": disk
        <= MAX_DISK_RATIO,
        f"four times the sessions take {slowdown:.2f} times as long (limit {MAX_SLOWDOWN})": slowdown
        <= MAX_SLOWDOWN,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--sessions", type=int, default=4000, help="to search among (default: %(default)s)")
    count = parser.parse_args().sessions
    if count < 4:
        parser.error("--sessions must be at least 4")
    print_machine()
    verdicts = asyncio.run(measure(count))
    print_verdicts(verdicts)
    sys.exit(0 if all(verdicts.values()) else 1)


if __name__ == "__main__":
    main()
