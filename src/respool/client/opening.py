"""What a front end finds out before it opens a session."""

from respool.client.clients import Client
from respool.client.results import Session
from respool.errors import RespoolError


def require_ready(client: Client, name: str | None) -> None:
    """Refuse an agent that cannot run, before the user has written a message."""
    if name in (None, "builtin"):
        return
    for agent in client.list_agents().data:
        if agent.name == name and not agent.ready:
            raise RespoolError(agent.advice or f"{agent.title} is not ready.")


def after_rotations(client: Client, session: Session) -> Session:
    """The session, or the one that it goes on in."""
    while session.successor_id:
        session = client.get_session(session.successor_id)
    return session


def is_unused(client: Client, session: Session) -> bool:
    """Whether it has had no run, is no fork, and has been neither named nor pinned."""
    if session.title or session.key or session.pinned or session.parent_id:
        return False
    return not client.list_runs(session.id, limit=1).data
