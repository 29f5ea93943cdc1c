"""What a session's model sees, and compacting it."""

import asyncio
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from respool.context.abridging import abridged
from respool.history.entries import Message, text_of
from respool.history.ids import entry_ref
from respool.history.runs import Notice
from respool.models.request import ToolSpec
from respool.safe_json import JsonObject
from respool.server.http.bodies import StrictModel
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.environment import TAKES_ENVIRONMENT
from respool.server.http.ids import SessionId, checkpoint_ref, session_ref
from respool.server.http.json_io import JsonResponse, idempotency_key
from respool.server.http.routing import JsonRoute
from respool.sessions.manage.compact import CompactionRequest
from respool.sessions.manage.context_preview import ContextPreview, preview_context
from respool.views.entries import body_json

router = APIRouter(prefix="/api", tags=["Context"], route_class=JsonRoute)


class CompactBody(StrictModel):
    focus: Annotated[str, Field(max_length=2000)] | None = None
    rotate: bool = Field(False, description="Go on in a new session, which takes over the key.")
    dry_run: bool = Field(
        False, description="Call no model and change nothing. `tokens_after` is then a forecast."
    )


class CompactResult(BaseModel):
    session_id: str
    tokens_before: int
    tokens_after: int = Field(
        description="Equal to `tokens_before` if nothing could shrink. For an external agent, an estimate."
    )
    checkpoint_id: str | None = Field(description="The state before. Null in a dry run.")
    entry_id: str | None = Field(description="The compaction entry, if one was made.")
    warnings: list[Notice]


@router.get("/sessions/{session_id}/context")
async def get_context(
    session_id: SessionId,
    request: Request,
    messages: Annotated[
        bool, Query(description="False leaves out them and the tools' definitions, for a meter.")
    ] = True,
) -> Response:
    """What the model would see next, with token counts. For an external agent it is an `estimate` from our entries.

    If `tokens` is `reported`, it is the agent's own count of its last model call's input.
    """
    node = node_of(request)
    preview = await preview_context(
        db_of(request), node.contexts, node.builtin, session_id, with_messages=messages
    )
    meter = preview.meter
    return JsonResponse(
        {
            "model": preview.route.name if preview.route else preview.session.model,
            "estimate": preview.route is None,
            "window": preview.window,
            "tokens": preview.tokens,
            "reported": preview.is_reported,
            "compacts_at": preview.window and meter.fixed + round(meter.room * meter.budget.threshold),
            "instructions": {
                "text": preview.setup.instructions,
                "tokens": round(meter.rate * meter.budget.instructions),
            },
            "tools": {
                "names": [tool.name for tool in preview.setup.tools],
                "definitions": [*map(_tool, preview.setup.tools)] if messages else [],
                "tokens": round(meter.rate * meter.budget.tools),
            },
            "messages": await asyncio.to_thread(_messages, preview) if messages else [],
        }
    )


@router.post("/sessions/{session_id}/compact", dependencies=TAKES_ENVIRONMENT)
async def compact_session(session_id: SessionId, body: CompactBody, request: Request) -> CompactResult:
    """Merge older turns into a summary now."""
    compaction = CompactionRequest(body.focus, body.rotate, body.dry_run, idempotency_key(request))
    done = await node_of(request).compactor.compact(db_of(request), session_id, compaction)
    node_of(request).environments.inherit(session_id, done.session_uid)
    return CompactResult(
        session_id=session_ref(done.session_uid),
        tokens_before=done.tokens_before,
        tokens_after=done.tokens_after,
        checkpoint_id=checkpoint_ref(done.checkpoint_id) if done.checkpoint_id else None,
        entry_id=entry_ref(done.entry_id) if done.entry_id else None,
        warnings=done.warnings,
    )


def _messages(preview: ContextPreview) -> list[JsonObject]:
    context = preview.meter.context
    header_index = context.instruction_count if context.compaction else None
    messages = []
    for index, item in enumerate(context.items):
        shown = abridged(item.message)
        assert isinstance(shown, Message)
        message: JsonObject = {
            "entry_id": entry_ref(item.entry_id or 0),
            "kind": item.message.kind,
            "tokens": round(preview.meter.cost_of(index)),
            **body_json(shown, whole=True),
            "text": text_of(shown),  # of a large result, the model gets only an excerpt
        }
        if shown is not item.message:
            message["abridged"] = True
        if index == header_index:
            message["compaction"] = True
        messages.append(message)
    return messages


def _tool(tool: ToolSpec) -> JsonObject:
    return {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
