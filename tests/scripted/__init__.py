"""A scripted model provider: a real HTTP server that refuses what real providers refuse.

with Provider(rules="mistral") as provider:
    provider.script(Reply(calls=[Call("read", {"path": "a.txt"})]), Failure(429, "slow down"))
    ...  # point a client at provider.url
    assert not provider.requests[-1].refused
"""

from .provider import Provider
from .request import Request
from .script import ABSENT, AUTO, Call, Failure, Raw, Reply
from .usage import Usage

__all__ = ["ABSENT", "AUTO", "Call", "Failure", "Provider", "Raw", "Reply", "Request", "Usage"]
