"""How large the data folder is, and what fills it."""

import asyncio
from dataclasses import asdict, dataclass

from respool.sessions.node.node import Runtime
from respool.store.folder import size_of
from respool.store.gc import sizes


@dataclass(frozen=True, slots=True)
class Use:
    """`needed` leaves out the database's free pages and its log. No history is removed to make room for those."""

    total: int
    needed: int
    other_files: int


async def measure(runtime: Runtime) -> Use:
    others = await asyncio.to_thread(size_of, runtime.settings.data, but=runtime.db.files)
    database = await runtime.db.footprint()
    return Use(database.stored + others, database.used + others, others)


async def by_kind(runtime: Runtime) -> dict[str, int]:
    """The kinds add up to the size of the folder."""
    contents = asdict(await runtime.db.read(sizes.contents))
    use = await measure(runtime)
    records = max(use.needed - use.other_files - sum(contents.values()), 0)
    return contents | {
        "records": records,
        "reclaimable": use.total - use.needed,
        "other_files": use.other_files,
    }
