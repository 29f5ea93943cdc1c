"""The route that agents' hooks report to. It is no part of the public API."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request
from pydantic import BaseModel, Field

from respool.server.http.dependencies import node_of
from respool.server.http.errors import HttpError
from respool.server.http.guard import is_local
from respool.server.http.ids import session_ref
from respool.server.http.routing import OPERATOR_ONLY, JsonRoute
from respool.sessions.recording.recordings import HookEvent

router = APIRouter(prefix="/api", route_class=JsonRoute, include_in_schema=False, dependencies=OPERATOR_ONLY)

AbsolutePath = Annotated[str, Field(pattern="^/", max_length=4096)]
Moment = Annotated[int, Field(ge=0, le=10**14)]


class EventBody(BaseModel):
    """Unknown fields are ignored, since a hook may be of another version than the server."""

    agent: Literal["claude", "codex", "opencode", "pi"]
    event: Literal["start", "prompt", "stop", "end", "note"]
    native_id: str = Field(alias="session", pattern=r"^[\w.:-]{1,200}$")
    cwd: AbsolutePath
    at: Moment
    deadline: Moment
    file: AbsolutePath | None = None
    pid: int | None = Field(None, ge=1, lt=2**31)
    is_interrupted: bool = False


class Answer(BaseModel):
    session_id: str | None
    context: str | None


@router.post("/recordings")
async def report_event(body: EventBody, request: Request) -> Answer:
    if not is_local(request):  # an event makes the server open a folder and a file
        raise HttpError(403, "local_only", "Only a hook that can read the data folder may report an event.")
    answer = await node_of(request).recordings.hear(HookEvent(**dict(body)))
    return Answer(session_id=answer.session_uid and session_ref(answer.session_uid), context=answer.context)
