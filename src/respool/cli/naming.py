"""Which session a command means."""

from pathlib import Path

import click

from respool.client import Client
from respool.client.results import Session
from respool.errors import InvalidRequest, NotFound

session_argument = click.argument("name", metavar="[SESSION]", required=False)

_SHORT_ID_LENGTH = len("ses_") + 8
_MAX_CANDIDATES = 5


def short_id(session_id: str) -> str:
    return session_id[:_SHORT_ID_LENGTH]


def find_session(client: Client, name: str | None) -> Session:
    """By its key, its id or the start of its id. With no name, the latest that works in the current folder."""
    if name is None:
        return latest_in(client, Path.cwd())
    if not name.strip().removeprefix("ses_"):  # an unset shell variable must not pick a session
        raise InvalidRequest("The session's id is empty.")
    found = client.list_sessions(key=name, limit=1).data
    found = (
        found
        or client.list_sessions(id_prefix=name.strip().lower(), archived="any", limit=_MAX_CANDIDATES).data
    )
    if not found:
        raise NotFound(
            f"No session has an id that begins with {name}, or that key. `respool sessions` lists them.",
            code="session_not_found",
        )
    if len(found) > 1:
        raise InvalidRequest(
            f"{name} begins several ids, such as {', '.join(short_id(each.id) for each in found)}.",
            code="ambiguous_id",
        )
    return client.get_session(found[0].id)


def latest_in(client: Client, folder: Path) -> Session:
    """Or in the nearest folder above it that has any."""
    for workspace in (folder, *folder.parents):
        if found := client.list_sessions(workspace=workspace, limit=1).data:
            return client.get_session(found[0].id)
    raise NotFound(
        f"No session works in {folder}. Name one: `respool sessions` lists them.", code="session_not_found"
    )
