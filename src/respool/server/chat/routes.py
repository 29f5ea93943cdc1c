"""The route of Chat Completions."""

from fastapi import APIRouter, Request, Response

from respool.history.immutable import replace
from respool.server.chat.models import CreateChatCompletion
from respool.server.chat.reply import ChatDoor
from respool.server.chat.request import translate
from respool.server.http.answering import answer
from respool.server.http.histories import headers_named, session_name
from respool.server.http.json_io import idempotency_key
from respool.server.http.routing import JsonRoute, direct_route
from respool.server.http.sent import SentHistory

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=JsonRoute)

# Those that choose an account are left out: the provider's key is the operator's.
_PASSED_ON = ("openai-beta", "anthropic-beta", "x-anthropic-beta", "http-referer", "x-title")


@direct_route(router, "/chat/completions", CreateChatCompletion)
async def create_chat_completion(request: Request) -> Response:
    """Ask a model. A history that is sent again goes on in its session, and only its new messages are stored."""
    raw, headers = await request.json(), headers_named(request, *_PASSED_ON)
    history = SentHistory(request, raw, "messages", "chat")
    body = await history.validated(CreateChatCompletion)
    parsed = await history.translated(lambda: translate(body, raw, headers, history))
    parsed = replace(parsed, key=idempotency_key(request), session_name=session_name(request))
    # A reply that may be repeated is ours both times, unless it has what only the provider's can hold.
    may_relay = parsed.key is None or (body.n or 1) > 1 or bool(raw.get("logprobs"))
    streams_usage = bool(body.stream_options and body.stream_options.include_usage)
    door = ChatDoor(may_relay=may_relay, streams_usage=streams_usage)
    return await answer(request, parsed, door, is_streamed=bool(body.stream))
