"""A rewind that failed or crashed half-way has moved no pointer yet, so putting its files back undoes it whole."""

from functools import partial
from pathlib import Path

from respool.sessions.holds import folders_overlap
from respool.sessions.runtime import Runtime
from respool.store import rewinds
from respool.workspace.changes import decode_moves, inverse


async def undo_unfinished(runtime: Runtime, folder: str) -> None:
    """Raises if the files cannot be put back. The rewind then stays on record, and blocks the folder."""
    for rewind in await runtime.db.read(rewinds.unfinished):
        if folders_overlap(folder, rewind.workspace):
            await runtime.snapshots.apply(Path(rewind.workspace), inverse(decode_moves(rewind.moves)))
            await runtime.db.write(partial(rewinds.remove, rewind_id=rewind.id), is_vital=True)
