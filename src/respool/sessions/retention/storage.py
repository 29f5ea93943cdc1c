"""How large the data folder is, and what fills it."""

import asyncio
from dataclasses import asdict, dataclass
from pathlib import Path

from respool.store.db.database import Database
from respool.store.folder import size_of
from respool.store.gc import sizes


@dataclass(frozen=True, slots=True)
class DiskUse:
    """The size of the data folder. `needed` leaves out free pages and the log: no history goes for their sake."""

    total: int
    needed: int
    other_files: int


async def measure(db: Database, folder: Path) -> DiskUse:
    others = await asyncio.to_thread(size_of, folder, but=db.files)
    database = await db.footprint()
    return DiskUse(database.stored + others, database.used + others, others)


async def by_kind(db: Database, folder: Path) -> dict[str, int]:
    """The kinds add up to the size of the folder."""
    contents = asdict(await db.read(sizes.contents))
    use = await measure(db, folder)
    records = max(use.needed - use.other_files - sum(contents.values()), 0)
    return contents | {
        "records": records,
        "reclaimable": use.total - use.needed,
        "other_files": use.other_files,
    }
