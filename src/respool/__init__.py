"""Respool: a session server for AI agents."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from respool.client import ApiError, AsyncClient, Client

__all__ = ["ApiError", "AsyncClient", "Client"]
__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    """The client is loaded on first use, so that neither `respool --help` nor the server pays for it."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from importlib import import_module

    return getattr(import_module("respool.client"), name)
