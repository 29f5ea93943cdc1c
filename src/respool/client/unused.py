"""Sessions that a front end has opened, and nobody has written in."""

from respool.client.clients import Client
from respool.client.results import Session


def is_unused(client: Client, session: Session) -> bool:
    """Whether it has had no run, is no fork, and has been neither named nor pinned."""
    if session.title or session.key or session.pinned or session.parent_id:
        return False
    return not client.list_runs(session.id, limit=1).data
