"""The routes of conversations."""

import asyncio
from typing import Annotated

import orjson
from fastapi import APIRouter, Request, Response
from pydantic import Field

from respool.history.sessions import Session
from respool.server.http.bodies import StrictModel
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.file_ids import files_inlined
from respool.server.http.ids import SessionId, session_ref
from respool.server.http.json_io import JsonResponse, idempotency_key
from respool.server.http.routing import JsonRoute
from respool.server.http.validation import validated
from respool.server.responses.input import lookups_for, translate
from respool.server.responses.item_models import Item
from respool.server.responses.output import PagingQuery, list_reply, render_item
from respool.server.responses.request import Metadata
from respool.sessions.erasing import deletions
from respool.sessions.responses import conversations
from respool.sessions.responses.items import ItemPage

router = APIRouter(prefix="/v1/conversations", tags=["OpenAI"], route_class=JsonRoute)

MAX_ITEMS = 1000

Items = Annotated[list[Item], Field(max_length=MAX_ITEMS, fail_fast=True)]


class ConversationChanges(StrictModel):
    metadata: Metadata | None = None


class NewConversation(ConversationChanges):
    items: Items | None = None


class NewItems(StrictModel):
    items: Items


@router.post("", dependencies=files_inlined("items"))
async def create_conversation(
    request: Request, body: Annotated[NewConversation | None, validated(NewConversation | None, None)]
) -> Response:
    body = body or NewConversation()
    addition = await _addition(request, body.items or [])
    key = idempotency_key(request)
    session = await conversations.create_conversation(db_of(request), addition, body.metadata or {}, key)
    return _reply(session.uid, session)


@router.get("/{conversation_id}")
async def retrieve_conversation(conversation_id: SessionId, request: Request) -> Response:
    return _reply(conversation_id, await conversations.get_conversation(db_of(request), conversation_id))


@router.post("/{conversation_id}")
async def update_conversation(
    conversation_id: SessionId, body: ConversationChanges, request: Request
) -> Response:
    """Replace its metadata."""
    session = await conversations.set_metadata(db_of(request), conversation_id, body.metadata or {})
    return _reply(conversation_id, session)


@router.delete("/{conversation_id}")
async def delete_conversation(conversation_id: SessionId, request: Request) -> Response:
    """Erase its session, with its items and its responses."""
    await deletions.delete_conversation(db_of(request), node_of(request).eraser, conversation_id)
    return JsonResponse({"id": f"conv_{conversation_id}", "object": "conversation.deleted", "deleted": True})


@router.get("/{conversation_id}/items")
async def list_items(conversation_id: SessionId, paging: PagingQuery, request: Request) -> Response:
    """All of them, also those that a compaction has taken out of the model's view."""
    return await list_reply(await conversations.list_items(db_of(request), conversation_id, paging))


@router.post("/{conversation_id}/items", dependencies=files_inlined("items"))
async def add_items(
    conversation_id: SessionId, body: Annotated[NewItems, validated(NewItems)], request: Request
) -> Response:
    addition = await _addition(request, body.items)
    added = await conversations.add_items(db_of(request), conversation_id, addition, idempotency_key(request))
    return await list_reply(ItemPage(added))


@router.get("/{conversation_id}/items/{item_id}")
async def retrieve_item(conversation_id: SessionId, item_id: str, request: Request) -> Response:
    item = await conversations.get_item(db_of(request), conversation_id, item_id)
    return JsonResponse(await asyncio.to_thread(render_item, item))


@router.delete("/{conversation_id}/items/{item_id}")
async def delete_item(conversation_id: SessionId, item_id: str, request: Request) -> Response:
    """Erase it, with each summary that covered it, unless a fork holds it too. Returns the conversation."""
    session = await deletions.delete_item(db_of(request), node_of(request).eraser, conversation_id, item_id)
    return _reply(conversation_id, session)


async def _addition(request: Request, items: list[Item]) -> conversations.Addition:
    lookups = await lookups_for(request, items, "items")
    given = await asyncio.to_thread(translate, items, lookups, "items")
    approved = frozenset(call_id for call_id, answer in given.answers.items() if answer.is_allowed)
    return conversations.Addition(given.messages, approved)


def _reply(uid: str, session: Session) -> Response:
    about = {"id": f"conv_{uid}", "object": "conversation", "created_at": session.created_at // 1000}
    body = about | {"metadata": orjson.loads(session.metadata or "{}")}
    return JsonResponse(body, headers={"x-session-id": session_ref(session.uid)})
