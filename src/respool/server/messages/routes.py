"""The routes of Anthropic's Messages."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from respool.errors import NotFound, RespoolError
from respool.models.errors import ModelError
from respool.safe_json import as_object
from respool.server.http.answering import answer
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.file_ids import files_inlined
from respool.server.http.histories import headers_named, session_name
from respool.server.http.json_io import JsonResponse, JsonRoute, idempotency_key, is_large
from respool.server.http.refusals import provider_error
from respool.server.http.streaming import MAY_STREAM
from respool.server.http.validation import validated
from respool.server.messages import claude_code
from respool.server.messages.models import CountTokens, CreateMessage
from respool.server.messages.reply import MessagesDoor
from respool.server.messages.request import translate
from respool.sessions.responses.request import ResponseRequest
from respool.tasks import in_thread_if

router = APIRouter(prefix="/v1", tags=["Anthropic"], route_class=JsonRoute)


async def _require_whole_history(request: Request) -> None:
    """A request that continues a thread lacks its history. On this error, its client sends all of it."""
    body = as_object(await request.json())
    if as_object(body.get("thread")).get("type") == "continue":
        message = "Respool keeps no threads. Send the whole conversation, which finds its session."
        error = NotFound(message, param="thread", code="thread_not_found")
        error.details["error_code"] = error.code
        raise error


@router.post(
    "/messages",
    responses=MAY_STREAM,
    dependencies=[Depends(_require_whole_history), *files_inlined("messages", "anthropic")],
)
async def create_message(
    body: Annotated[CreateMessage, validated(CreateMessage)], request: Request
) -> Response:
    """Ask a model. A history that is sent again goes on in its session, and only its new messages are stored."""
    name = session_name(request) or claude_code.conversation_name(request)
    parsed = replace(await _read(body, request), key=idempotency_key(request), session_name=name)
    shows_thinking = body.thinking is not None and body.thinking.type != "disabled"
    # A reply that may be repeated is ours both times.
    door = MessagesDoor(may_relay=parsed.key is None, shows_thinking=shows_thinking)
    return await answer(request, parsed, door, is_streamed=bool(body.stream))


@router.post("/messages/count_tokens", dependencies=files_inlined("messages", "anthropic"))
async def count_message_tokens(
    body: Annotated[CountTokens, validated(CountTokens)], request: Request
) -> Response:
    """The provider's own count on the `anthropic` wire, and else an estimate."""
    parsed, responder = await _read(body, request), node_of(request).responder
    try:
        counted = await responder.providers_count(db_of(request), parsed)
        return JsonResponse(counted or {"input_tokens": await responder.count_tokens(db_of(request), parsed)})
    except RespoolError as error:
        failure = provider_error(error) if isinstance(error, ModelError) else error
        raise MessagesDoor.reworded(failure) from None


async def _read(body: CountTokens, request: Request) -> ResponseRequest:
    raw, headers = await request.json(), headers_named(request, "anthropic-version", "anthropic-beta")
    return await in_thread_if(is_large(request), lambda: translate(body, raw, headers))
