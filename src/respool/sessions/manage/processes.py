"""Background processes outlive a run that completed. This lists and ends them."""

from respool.errors import NotFound
from respool.history.runs import Run
from respool.processes.registry import Background, Processes
from respool.sessions.core.lookups import require_here, session_named
from respool.store.db.database import Database
from respool.store.tables import runs


async def processes_of(db: Database, processes: Processes, session_uid: str) -> list[tuple[Background, Run]]:
    session = await db.read(lambda tx: session_named(tx, session_uid))
    require_here(session, db.node)
    found = await processes.of_session(session.id)
    return await db.read(lambda tx: [(process, runs.get(tx, process.run_id)) for process in found])


async def end_process(db: Database, processes: Processes, session_uid: str, process_id: int) -> None:
    session = await db.read(lambda tx: session_named(tx, session_uid))
    require_here(session, db.node)
    if not await processes.end(session.id, process_id):
        raise NotFound("The session has no such process. It may have ended.", code="process_not_found")
