"""The routes of Anthropic's Messages."""

from typing import TypeVar

from fastapi import APIRouter, Request, Response

from respool.errors import NotFound, RespoolError
from respool.history.immutable import replace
from respool.models.errors import ModelError
from respool.safe_json import JsonObject, as_object
from respool.server.http.answering import answer
from respool.server.http.dependencies import db_of, node_of
from respool.server.http.histories import headers_named, session_name
from respool.server.http.json_io import JsonResponse, idempotency_key
from respool.server.http.refusals import provider_error
from respool.server.http.routing import JsonRoute, direct_route
from respool.server.http.sent import SentHistory
from respool.server.messages import claude_code
from respool.server.messages.models import CountTokens, CreateMessage
from respool.server.messages.reply import MessagesDoor
from respool.server.messages.request import translate
from respool.sessions.responses.request import ResponseRequest

M = TypeVar("M", bound=CountTokens)

router = APIRouter(prefix="/v1", tags=["Anthropic"], route_class=JsonRoute)


def _require_whole_history(body: JsonObject) -> None:
    """A request that continues a thread lacks its history. On this error, its client sends all of it."""
    if as_object(body.get("thread")).get("type") == "continue":
        message = "Respool keeps no threads. Send the whole conversation, which finds its session."
        error = NotFound(message, param="thread", code="thread_not_found")
        error.details["error_code"] = error.code
        raise error


@direct_route(router, "/messages", CreateMessage)
async def create_message(request: Request) -> Response:
    """Ask a model. A history that is sent again goes on in its session, and only its new messages are stored."""
    _require_whole_history(as_object(await request.json()))
    body, parsed = await _read(CreateMessage, request)
    name = session_name(request) or claude_code.conversation_name(request)
    parsed = replace(parsed, key=idempotency_key(request), session_name=name)
    shows_thinking = body.thinking is not None and body.thinking.type != "disabled"
    # A reply that may be repeated is ours both times.
    door = MessagesDoor(may_relay=parsed.key is None, shows_thinking=shows_thinking)
    return await answer(request, parsed, door, is_streamed=bool(body.stream))


@direct_route(router, "/messages/count_tokens", CountTokens, may_stream=False)
async def count_message_tokens(request: Request) -> Response:
    """The provider's own count on the `anthropic` wire, and else an estimate."""
    _, parsed = await _read(CountTokens, request, may_keep=False)
    responder = node_of(request).responder
    try:
        counted = await responder.providers_count(db_of(request), parsed)
        return JsonResponse(counted or {"input_tokens": await responder.count_tokens(db_of(request), parsed)})
    except RespoolError as error:
        failure = provider_error(error) if isinstance(error, ModelError) else error
        raise MessagesDoor.reworded(failure) from None


async def _read(model: type[M], request: Request, *, may_keep: bool = True) -> tuple[M, ResponseRequest]:
    raw, headers = await request.json(), headers_named(request, "anthropic-version", "anthropic-beta")
    history = SentHistory(request, raw, "messages", "anthropic", may_keep=may_keep)
    body = await history.validated(model)
    return body, await history.translated(lambda: translate(body, raw, headers, history))
