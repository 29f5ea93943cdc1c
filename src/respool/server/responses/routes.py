"""The routes under `/v1`."""

import asyncio

from fastapi import APIRouter, Request, Response

from respool.server.json_io import JsonResponse, JsonRoute, idempotency_key, is_large, runtime_of
from respool.server.responses.reply import PlainReply, StreamedReply, json_reply
from respool.server.responses.request import ID_PREFIX, CreateResponse, to_ask
from respool.sessions.model_names import model_names
from respool.sessions.respond import Ask
from respool.sessions.responses import get_response

router = APIRouter(prefix="/v1", tags=["OpenAI"], route_class=JsonRoute)


@router.post("/responses", responses={200: {"content": {"text/event-stream": {}}}})
async def create_response(body: CreateResponse, request: Request) -> Response:
    """Ask a model. With `previous_response_id`, it also sees the whole chain up to that response."""

    def translate() -> Ask:
        return to_ask(body, idempotency_key(request))

    ask = await asyncio.to_thread(translate) if is_large(request) else translate()
    return (StreamedReply if body.stream else PlainReply)(runtime_of(request), ask)


@router.get("/responses/{response_id}")
async def retrieve_response(response_id: str, request: Request) -> Response:
    """A stored response."""
    return json_reply(await get_response(runtime_of(request), response_id.removeprefix(ID_PREFIX)))


@router.get("/models")
async def list_models(request: Request) -> Response:
    """The default model first, then the others in the config, then those that the providers list."""
    names = await model_names(runtime_of(request))
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": owner} for name, owner in names.items()
    ]
    return JsonResponse({"object": "list", "data": models, "has_more": False})
