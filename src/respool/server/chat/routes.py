"""The route of Chat Completions."""

from dataclasses import replace
from typing import Annotated

from fastapi import APIRouter, Request, Response

from respool.server.chat.models import CreateChatCompletion
from respool.server.chat.reply import ChatDoor
from respool.server.chat.request import translate
from respool.server.http.answering import answer
from respool.server.http.file_ids import files_inlined
from respool.server.http.histories import headers_named, session_name
from respool.server.http.json_io import JsonRoute, idempotency_key, is_large
from respool.server.http.streaming import MAY_STREAM
from respool.server.http.validation import validated
from respool.tasks import in_thread_if

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=JsonRoute)

# Those that choose an account are left out: the provider's key is the operator's.
_PASSED_ON = ("openai-beta", "anthropic-beta", "x-anthropic-beta", "http-referer", "x-title")


@router.post("/chat/completions", responses=MAY_STREAM, dependencies=files_inlined("messages", "chat"))
async def create_chat_completion(
    body: Annotated[CreateChatCompletion, validated(CreateChatCompletion)], request: Request
) -> Response:
    """Ask a model. A history that is sent again goes on in its session, and only its new messages are stored."""
    raw, headers = await request.json(), headers_named(request, *_PASSED_ON)
    parsed = await in_thread_if(is_large(request), lambda: translate(body, raw, headers))
    parsed = replace(parsed, key=idempotency_key(request), session_name=session_name(request))
    # A reply that may be repeated is ours both times, unless it has what only the provider's can hold.
    may_relay = parsed.key is None or (body.n or 1) > 1 or bool(raw.get("logprobs"))
    streams_usage = bool(body.stream_options and body.stream_options.include_usage)
    door = ChatDoor(may_relay=may_relay, streams_usage=streams_usage)
    return await answer(request, parsed, door, is_streamed=bool(body.stream))
