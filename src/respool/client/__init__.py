"""The typed Python client for the native routes. It knows the server only through HTTP."""

from respool.client.clients import AsyncClient, Client
from respool.client.errors import ApiError

__all__ = ["ApiError", "AsyncClient", "Client"]
