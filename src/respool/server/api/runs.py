"""Runs, the controls on them, and the processes that they leave running."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel, Field

from respool.config.limits import Limits
from respool.errors import InvalidRequest
from respool.history.entries import UserMessage
from respool.history.users import stored_name
from respool.server.api.deliveries import Deliver
from respool.server.api.run_json import RunJson, run_json
from respool.server.api.sessions import Name
from respool.server.http.bodies import Body
from respool.server.http.content import Content, FilePart, ImagePart, TextPart, input_parts, sent_part
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import environment_in
from respool.server.http.file_ids import files_inlined
from respool.server.http.ids import Listing, RunId, SessionId, run_ref, run_uid
from respool.server.http.json_io import idempotency_key, is_large
from respool.server.http.routing import JsonRoute
from respool.server.http.streaming import while_connected
from respool.sessions.manage import processes
from respool.sessions.runs import own_commands, stop, views
from respool.sessions.runs.submit import Input, Mode
from respool.tasks import in_thread_if

router = APIRouter(prefix="/api", tags=["Runs"], route_class=JsonRoute)


class Waitable(Body):
    wait: bool = Field(False, description="Answer once the run has ended, needs an approval or is held.")


class Sending(Waitable):
    attended: bool = Field(
        False,
        description="A person sends this. Held runs stay held. The run is itself held if one before it fails, "
        "and once it is held, it waits until it is resumed by its own id.",
    )


class NewRun(Sending):
    input: Content
    mode: Mode = Field("queue", description="What to do if a run is in progress.")
    limits: Limits | None = None
    planning: bool = Field(False, description="The run reads and plans, and changes nothing.")
    user: Name | None = Field(
        None, description="The end user that it is billed to. By default the session's."
    )
    deliver: Deliver | None = Field(None, description="A chat that gets its answer, through a bridge.")


class NewCommand(Sending):
    command: str = Field(description="A line for bash.")


class RunChanges(Body):
    text: str = Field(description="Takes the place of what was typed. Images and files stay.")


class InputJson(BaseModel):
    input: list[TextPart | ImagePart | FilePart]


class ProcessJson(BaseModel):
    id: int
    run_id: str
    command: str
    started_at: int
    pids: list[int]
    output: str = Field(description="The end of what it has printed.")


@router.post("/sessions/{session_id}/runs", dependencies=files_inlined("input"))
async def create_run(session_id: SessionId, body: NewRun, request: Request) -> RunJson:
    """Give the session input. Returns the run that takes it: for steering, the one in progress."""

    def translate() -> Input:
        message = UserMessage(input_parts(body.input, "input"))
        deliver = body.deliver.address if body.deliver else None
        return Input(
            message,
            body.mode,
            body.limits,
            None if deliver and deliver.reply_to else idempotency_key(request),  # the message is its own key
            body.attended,
            environment_in(request),
            is_planning=body.planning,
            end_user=stored_name(body.user),
            deliver=deliver,
        )

    if body.mode == "steer" and (body.user or body.deliver):
        refusal = "Steering joins a run that has begun, so it takes neither `user` nor `deliver`."
        raise InvalidRequest(refusal, param="mode", code="invalid_value")
    given = await in_thread_if(is_large(request), translate)
    # The input may be a large file. This request may wait long, and would hold it in three forms.
    body.input = ""
    (await request.json()).clear()
    run = await node_of(request).submitter.submit(db_of(request), session_id, given)
    del given
    return await get_run(run.uid, request, body.wait)


@router.post("/sessions/{session_id}/commands")
async def run_command(session_id: SessionId, body: NewCommand, request: Request) -> RunJson:
    """Run a person's own shell command as a turn of the session. It calls no model, and needs no approval."""
    given = Input(
        own_commands.message_of(body.command),
        key=idempotency_key(request),
        is_attended=body.attended,
        environment=environment_in(request),
        is_command=True,
    )
    run = await node_of(request).submitter.submit(db_of(request), session_id, given)
    return await get_run(run.uid, request, body.wait)


@router.get("/sessions/{session_id}/runs")
async def list_runs(
    session_id: SessionId,
    request: Request,
    after: Annotated[str | None, Query(description="The last run of the page before.")] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 20,
) -> Listing[RunJson]:
    """Newest first."""
    after_uid = after and run_uid(after)
    found = await views.list_runs(db_of(request), node_of(request).live, session_id, after_uid, limit + 1)
    return Listing(data=[run_json(view) for view in found[:limit]], has_more=len(found) > limit)


@router.get("/runs/{run_id}")
async def get_run(run_id: RunId, request: Request, wait: bool = False) -> RunJson:
    """With `wait`, answers once the run has ended, needs an approval or is held."""
    db, node = db_of(request), node_of(request)
    view = None
    if wait:
        view = await while_connected(request.receive, views.wait_for_run(db, node.live, node.feeds, run_id))
    return run_json(view or await views.get_run(db, node.live, run_id))


@router.patch("/runs/{run_id}")
async def edit_run(run_id: RunId, body: RunChanges, request: Request) -> RunJson:
    """Change the text of a queued run, which keeps its place. One that has started is a 409."""
    await node_of(request).submitter.edit(db_of(request), run_id, body.text)
    return await get_run(run_id, request)


@router.get("/runs/{run_id}/input")
async def get_run_input(run_id: RunId, request: Request) -> InputJson:
    """What was sent to a run and is not yet in the history, in the form in which it can be sent again."""
    message = await views.pending_input(db_of(request), run_id)
    return await asyncio.to_thread(lambda: InputJson(input=[*map(sent_part, message.parts)]))


@router.post("/runs/{run_id}/withdraw")
async def withdraw_run(run_id: RunId, request: Request) -> RunJson:
    """Take back a queued run. One that has started is a 409, and goes on."""
    await stop.withdraw(db_of(request), run_id, idempotency_key(request))
    return await get_run(run_id, request)


@router.post("/runs/{run_id}/stop")
async def stop_run(run_id: RunId, request: Request) -> RunJson:
    """End the run and all its processes, and hold the session's queue. A queued run is withdrawn."""
    await node_of(request).stopper.stop(db_of(request), run_id, idempotency_key(request))
    return await get_run(run_id, request)


@router.post("/runs/{run_id}/resume")
async def resume_run(run_id: RunId, body: Sending, request: Request) -> RunJson:
    """Carry on, in a new run, from one that was cut short. A held run is sent."""
    db, key = db_of(request), idempotency_key(request)
    run = await node_of(request).submitter.resume(
        db, run_id, key, is_attended=body.attended, environment=environment_in(request)
    )
    return await get_run(run.uid, request, body.wait)


@router.get("/sessions/{session_id}/processes")
async def list_processes(session_id: SessionId, request: Request) -> Listing[ProcessJson]:
    """Each shell command of which some process still lives, such as a dev server."""
    running = await processes.processes_of(db_of(request), node_of(request).processes, session_id)
    found = [
        ProcessJson(
            id=process.id,
            run_id=run_ref(run.uid),
            command=process.command,
            started_at=process.started_at // 1000,
            pids=list(process.pids),
            output=process.output,
        )
        for process, run in running
    ]
    return Listing(data=found)


@router.delete("/sessions/{session_id}/processes/{process_id}")
async def end_process(session_id: SessionId, process_id: int, request: Request) -> Listing[ProcessJson]:
    """End a command with all its descendants. Returns those that are left."""
    await processes.end_process(db_of(request), node_of(request).processes, session_id, process_id)
    return await list_processes(session_id, request)
