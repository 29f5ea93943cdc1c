"""The embedded model: finds weights, and serves them with llama.cpp on loopback.

It does not own the chat wire: an `Engine` is called like any other Chat Completions provider.
Importing this package needs nothing from the `local` extra.
"""

from respool.models.local.engine import Engine
from respool.models.local.weights import DEFAULT, Weights, fetch, is_installed

__all__ = ["DEFAULT", "Engine", "Weights", "fetch", "is_installed"]
