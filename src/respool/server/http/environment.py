"""The environment that a local command sends with its requests.

It comes in a header, since a body is hashed for its idempotency key, and may be quoted in an error.
"""

import base64
import os

from fastapi import Depends, Request

from respool.errors import InvalidRequest
from respool.processes.environment import Variables
from respool.server.http.dependencies import node_of
from respool.server.http.errors import HttpError
from respool.server.http.guard import is_local
from respool.server.http.ids import SessionId


def environment_in(request: Request) -> Variables | None:
    """The header is Base64 of `NAME=value` pairs with NUL between them. None if the request has none."""
    header = request.headers.get("respool-environment")
    if header is None:
        return None
    if not is_local(request):
        message = "Only a command that can read the data folder may send an environment."
        raise HttpError(403, "local_only", message)
    try:
        pairs = os.fsdecode(base64.b64decode(header, validate=True)).split("\0")
        return dict(pair.split("=", 1) for pair in pairs if pair and not pair.startswith("="))
    except ValueError:
        message = "The Respool-Environment header is not Base64 of NAME=value pairs."
        raise InvalidRequest(message, code="invalid_environment") from None


async def _remember(session_id: SessionId, request: Request) -> None:
    node_of(request).environments.remember(session_id, environment_in(request))


# For a session's routes that may start its agent.
TAKES_ENVIRONMENT = [Depends(_remember)]
