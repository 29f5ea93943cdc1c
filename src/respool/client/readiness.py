"""The check that a front end makes before it opens a session."""

from respool.client.clients import Client
from respool.errors import RespoolError


def require_ready(client: Client, name: str | None) -> None:
    """Refuse an agent that cannot run, before the user has written a message."""
    if name in (None, "builtin"):
        return
    for agent in client.list_agents().data:
        if agent.name == name and not agent.ready:
            raise RespoolError(agent.advice or f"{agent.title} is not ready.")
