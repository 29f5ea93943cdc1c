"""The list of models. Clients ask for it to see whether a server is up, so it waits for no door to load."""

from starlette.requests import Request
from starlette.responses import Response

from respool.server.http.dependencies import db_of, node_of
from respool.server.http.json_io import JsonResponse
from respool.sessions.manage.models import model_names


async def list_models(request: Request) -> Response:
    """The default model first, then the others in the config, then those that the providers list."""
    names = await model_names(node_of(request).models, db_of(request).caller)
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": owner} for name, owner in names.items()
    ]
    return JsonResponse({"object": "list", "data": models, "has_more": False})
