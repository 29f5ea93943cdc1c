"""The processes that a session's runs left running."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.server.http.dependencies import db_of, node_of
from respool.server.http.ids import Listing, SessionId, run_ref
from respool.server.http.json_io import JsonRoute
from respool.sessions.manage import processes

router = APIRouter(prefix="/api", tags=["Runs"], route_class=JsonRoute)


class ProcessJson(BaseModel):
    id: int
    run_id: str
    command: str
    started_at: int
    pids: list[int]
    output: str = Field(description="The end of what it has printed.")


@router.get("/sessions/{session_id}/processes")
async def list_processes(session_id: SessionId, request: Request) -> Listing[ProcessJson]:
    """Each shell command of which some process still lives, such as a dev server."""
    found = [
        ProcessJson(
            id=process.id,
            run_id=run_ref(run.uid),
            command=process.command,
            started_at=process.started_at // 1000,
            pids=list(process.pids),
            output=process.output,
        )
        for process, run in await processes.processes_of(
            db_of(request), node_of(request).processes, session_id
        )
    ]
    return Listing(data=found)


@router.delete("/sessions/{session_id}/processes/{process_id}")
async def end_process(session_id: SessionId, process_id: int, request: Request) -> Listing[ProcessJson]:
    """End a command with all its descendants. Returns those that are left."""
    await processes.end_process(db_of(request), node_of(request).processes, session_id, process_id)
    return await list_processes(session_id, request)
