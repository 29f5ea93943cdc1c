"""Checkpoints."""

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.history.checkpoints import Checkpoint, Reason
from respool.history.entries import Compaction
from respool.history.ids import entry_ref
from respool.safe_json import JsonObject
from respool.server.api.entry_json import compaction_json
from respool.server.api.refs import Listing, SessionId, checkpoint_ref
from respool.server.json_io import JsonRoute, runtime_of
from respool.sessions import reading

router = APIRouter(prefix="/api", tags=["Rewind"], route_class=JsonRoute)


class CheckpointJson(BaseModel):
    id: str
    reason: Reason
    created_at: int
    entry_id: str | None
    compaction: JsonObject | None = Field(description="The compaction that this is the state before.")


@router.get("/sessions/{session_id}/checkpoints")
async def list_checkpoints(session_id: SessionId, request: Request) -> Listing[CheckpointJson]:
    """Oldest first."""
    return Listing(
        data=[_checkpoint(*each) for each in await reading.checkpoints_of(runtime_of(request), session_id)]
    )


def _checkpoint(checkpoint: Checkpoint, compaction: Compaction | None) -> CheckpointJson:
    details = compaction and {"id": entry_ref(checkpoint.compaction_id or 0)} | compaction_json(compaction)
    return CheckpointJson(
        id=checkpoint_ref(checkpoint.id),
        reason=checkpoint.reason,
        created_at=checkpoint.created_at // 1000,
        entry_id=entry_ref(checkpoint.entry_id) if checkpoint.entry_id else None,
        compaction=details,
    )
